import numpy as np
import pytest

import jaxpde as jp

CLEAN = "x,t,T\n0.25,1.5,300.5\n0.5,2,\n0.75,2.5,-1250.25\n"
SAME = {
    "semicolons and decimal commas": "x;t;T\n0,25;1,5;300,5\n0,5;2;\n0,75;2,5;-1250,25\n",
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\nx,t,T\n\n0.25,1.5,300.5\n,,\n0.5,2,\n0.75,2.5,-1250.25\n\n\n",
    "letter case, spaces and units": CLEAN.replace("x,t,T", " X (m), t [s] , T (K)"),
    "quoted decimal commas": 'x,t,T\n"0,25","1,5","300,5"\n"0,5",2,\n"0,75","2,5","-1.250,25"\n',
    "title, notes and a trailing comma": "Run 3\nx,t,T,note,\n0.25,1.5,300.5,ok,\n0.5,2,#N/A,lost,\n"
    '0.75,2.5,"-1,250.25",ok,\n',
}


def rod(observations):
    domain = jp.Box(x=(0, 1), t=(0, 3))
    return jp.Problem(domain, "T", lambda at, c: at.T_t - at.T_xx, observations=observations)


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "probes é.csv"
    path.write_bytes(text.encode(encoding))
    return rod(jp.read_observations(path)).observations


@pytest.mark.parametrize("text", [CLEAN, *SAME.values()], ids=["clean", *SAME])
def test_a_file_as_spreadsheets_save_it_gives_the_same_readings(tmp_path, text):
    found = {name: column.tolist() for name, column in read(tmp_path, text).items()}
    assert found == {"x": [0.25, 0.75], "t": [1.5, 2.5], "T": [300.5, -1250.25]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,t,T\n0.5,1,300\n\n25,1,300\n", r"row 4 .* outside the domain"),
        ("x,t,T\n0.5,1,300\n0.5,1,30O\n", r"'30O' in row 3"),
        ("x,t,T\n0.5,,300\n", r"'t' is missing .* row 2"),
        ("x,t,T\n0,5,1,5,300,5\n", "6 cells under 3 headings"),
        ("x;t;T\n1;1;1,234\n", "decimals or thousands"),
        ("x,T\n0.5,300\n", "coordinate 't'"),
        ("x,t,u\n0.5,1,300\n", "readings of a field"),
        ("x,t,T,T\n0.5,1,300,301\n", "twice"),
        ("0.5,1,300\n", "headings"),
        ("", "headings"),
    ],
)
def test_a_faulty_or_ambiguous_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_named_and_can_be_given(tmp_path):
    with pytest.raises(ValueError, match="encoding="):
        read(tmp_path, CLEAN, "utf-16")
    assert jp.read_observations(tmp_path / "probes é.csv", encoding="utf-16")["T"][0] == 300.5


def test_a_missing_file_is_not_found(tmp_path):
    with pytest.raises(FileNotFoundError):
        jp.read_observations(tmp_path / "absent.csv")


def test_columns_may_be_arrays_or_one_number():
    assert rod({"x": 0.5, "t": [1, 2], "T": np.array([[3], [4]])}).observations["x"].tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="one length"):
        rod({"x": [0.1, 0.2, 0.3], "t": [1, 2], "T": [3, 4]})
