import datetime
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, strategies

import jaxpde as jp
from jaxpde.cli.files import read_readings

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "x,t,T\n0.25,1.5,300.5\n0.5,2,\n0.75,2.5,-1250.25\n"
READINGS = {"x": [0.25, 0.75], "t": [1.5, 2.5], "T": [300.5, -1250.25]}
BODY = CLEAN.partition("\n")[2]
SPACED = "0.25  1.5 300.5\n  0.5 2 NaN\n\n0.75 2.5\t-1250.25  \n"
SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": "x;t;T\n0,25;1,5;300,5\n0,5;2;\n0,75;2,5;-1250,25\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\nx,t,T\n\n0.25,1.5,300.5\n,,\n0.5,2,\n  \n0.75,2.5,-1250.25\n\n\n",
    "letter case, spaces and units": " X (m), t [s] , T (K)\n" + BODY,
    "t for a temperature": "X,T,t (°C)\n" + BODY,
    "wide brackets, and a line break": 'x\uff08m\uff09,t\u00a0,"T\n(K)"\n' + BODY,
    "quoted decimal commas": 'x,t,T\n"0,25","1,5","300,5"\n"0,5",2,\n"0,75","2,5","-1.250,25"\n',
    "title, notes and a trailing comma": "Run 3\nx,t,T,note,\n0.25,1.5,300.5,ok,\n0.5,2,#N/A,lost,\n"
    '0.75,2.5,"-1,250.25",ok,\n',
    "commas after some rows": "x,t,T\n0.25,1.5,300.5,,\n0.75,2.5,-1250.25,,,,\n",
    "a row of units": "x,t,T\nm,s,°C\n" + BODY,
    "units in brackets, one of them 1": "x,t,T,n\n[m],[s],[K],1\n" + BODY,
    "a logger's four rows": '"TOA5","Rig","CR1000","OS 9"\n"x","t","T"\n"m","s","Deg C"\n"","","Avg"\n'
    + BODY,
    "a title with commas": "Rod, steel, heated at one end, second run\n" + CLEAN,
    "settings with numbers": "Range,0,100\nRate,10,20\n\n" + CLEAN,
    "groups over the headings": "Where,When,What\n" + CLEAN,
    "comments with commas": '# x, in metres, from the left\nx,t,T\n# a, b, c, d\n0.25,1.5,300.5\n# 1,"2,3,4\n'
    "0.75,2.5,-1250.25\n",
    "commented headings under a title": "Rod, steel, run\n# x,t,T\n" + BODY,
    "a row commented out": 'id,x,t,T\nA,0.25,1.5,300.5\n#B,0.2,1,999\n"#B",0.2,1,9\nC,0.75,2.5,-1250.25\n',
    "sensors called #1 and #2": "id,x,t,T\n#1,0.25,1.5,300.5\n#2,0.75,2.5,-1250.25\n",
    "COMSOL": "% Model,rod.mph\n% Version,COMSOL 6.1\n% Dimension,2\n% Nodes,3\n% x,t,T (K)\n" + BODY,
    "COMSOL in spaces": "% Model:  rod.mph\n% Nodes:  3\n% x     t       T (K)\n" + SPACED,
    "savetxt": "# x t T\n" + SPACED,
    "savetxt with commas in its header": "# x,t,T\n" + SPACED,
    "savetxt with commas between numbers": "# x t T\n" + BODY,
    "Fortran": "x t T\n2.5D-01 1.5D+00 3.005D+02\n7.5D-01 2.5D+00 -1.25025D+03\n",
    "an index with no heading": ",x,t,T\n0,0.25,1.5,300.5\n1,0.75,2.5,-1250.25\n",
    "two files in one": "x,t,T\nm,s,K\n0.25,1.5,300.5\nx,t,T\nm,s,K\n0.75,2.5,-1250.25\n",
    "inches, and a note of two lines": 'x,t,T,note\n0.25,1.5,300.5,5" pipe\n0.75,2.5,-1250.25,"a,\nb"\n',
    "a deviation beside the mean": "x,t,T (mean),T (std)\n" + BODY,
    "an unused column in other marks": "fw;x;t;T\n2.1;0,25;1,5;300,500\n2.1;0,75;2,5;-1250,25\n",
    "spaces and decimal commas": "x t T\n0,25 1,5 300,5\n0,75 2,5 -1250,25\n",
    "a comment with other separators": "x;t;T\n# a, b c\n0,25;1,5;300,5\n0,75;2,5;-1250,25\n",
    "a last remark": CLEAN + "End of data: 3 rows\n",
    "a number as a heading": "x,t,T,2024\n" + BODY,
    "a note with a line like a comment": 'x,t,T,note\n0.25,1.5,300.5,"see\n#3"\n0.75,2.5,-1250.25\n',
    "a code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.fixture
def read(tmp_path):
    """The readings that a problem over x and t, or over x alone, takes from a file."""

    def read(text, coordinates="xt", fields="T", **options):
        path = text if not isinstance(text, str) else tmp_path / "probes é [2].csv"
        if isinstance(text, str):
            path.write_bytes(text.encode())
        found = jp.read_observations(path, **options).select(coordinates, fields)
        return {name: column.tolist() for name, column in found.items()}

    return read


def rod(observations):
    domain = jp.Box(x=(0, 1), t=(0, 100))
    return jp.Problem(domain, "T", lambda at, c: at.T_t - at.T_xx, observations=observations)


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_same_readings(read, form):
    assert read(SAME[form]) == READINGS


@given(strategies.lists(strategies.floats(-50, 50), min_size=2, max_size=6), strategies.sampled_from(",; "))
def test_every_digit_is_kept(tmp_path_factory, values, separator):
    path = tmp_path_factory.getbasetemp() / "digits.txt"
    np.savetxt(path, np.c_[values, np.sin(values)], delimiter=separator, header=f"x{separator}u")
    if separator == ";":
        path.write_text(path.read_text().replace(".", ","))
    assert jp.read_observations(path)["u"].tolist() == np.sin(values).tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,t,T\n0.5,1,300\n0.5,1,30O\n", r"'30O' in row 3"),
        ("x,t,T\n0.5 m,1 s,300 K\n0.5,1,300\n", r"'0.5 m' in row 2"),
        ("x,t,T\n# a\n\n0.5,,300\n", r"'t' is missing .* row 4"),
        ("x,t,T\n#DIV/0!,1,300\n0.5,1,300\n", "'#DIV/0!' in row 2"),
        ("x,t,T\n0,5,1,5,300,5\n", "Row 2 .* more cells than its 3 headings"),
        ("x t T\n0.5 1 300\n0.5 300\n", "Row 3 .* too few cells"),
        ("t\tx\t\tT\n1\t0.5\t300\n2\t0.25\t\t301\n", "Row 2 .* beside a number with no heading"),
        ("x,t,T\n0.5,1,300\nA;1;300\n", "'A;1;300' in row 3"),
        ("x;t;T\n1;1;1,234\n", "decimals or thousands"),
        ("fw;x;t;T\n2.1;1;0;1,234\n", "decimals or thousands"),
        ("x;t;T\n1;1;1,5\n1;1;1.5\n", "mixes decimal points"),
        ("x,T\n0.5,300\n", "coordinate 't'"),
        ("x,t,u\n0.5,1,300\n", "readings of a field"),
        ("x,t,T_mean,T (std)\n0.5,1,300,2\n", r"readings of a field .* x, t, T_mean, T \(std\)"),
        ("x,t,T_mean,T (min)\n0.5,1,300,2\n", r"Either 'T \(min\)' or 'T_mean'"),
        ("x,t,T,T\n0.5,1,300,301\n", "twice"),
        ('x,t,T,note\n0.1,1,300,a\n0.2,1,300,"b\n0.3,1,300,c\n', "Row 3 .* quotation mark"),
        ('x,t,T,note\n0.1,1,300,a\n0.2,1,300,"\n0.3,1,300,"\n0.4,1,300,\n', "Row 3 .* quotation mark"),
        ("x,t,T,note\n" + "0.1,1,300,a\n" * 400 + '0.2,1,300,"b\n0.3,1,300,c\n', "Row 402 .* quotation mark"),
        ("x,t,T\n0.5,03/04/2024 10:00,300\n0.5,04/04/2024 10:00,300\n", "row 3.* dayfirst="),
        ("x,t,T\n0.5,2024-02-28 10:00,300\n0.5,2024-02-30 10:00,300\n", "row 3, which is no date"),
        ("x,t,T\n0.5,2024-02-28 10:00,300\n0.5,2024-02-28 11:00+01:00,300\n", "row 3, which is no date"),
        ("x,t,T\n0.5,23:59:00,300\n0.5,00:01:00,300\n", "midnight in row 3"),
        ("x,t,T\n0.5,00:10,300\n", "hours and minutes or minutes and seconds"),
        ("t,T @ x=0.1 k=1,T @ x=0.1 k=2\n1,300,301\n", "differ in 'k'"),
        ("0.5,1,300\n", r"no row of headings .* columns=\["),
        ("x,t,T\n", "no rows of numbers"),
        ("", "is empty"),
        ("x," * 30_000, "limit is 20,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_or_ambiguous_file_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_sensor_outside_the_domain_is_named_by_its_row(tmp_path):
    (tmp_path / "a.csv").write_text('x,t,T,note\n0.5,1,300,"a\nb"\n\n25,1,300\n')
    with pytest.raises(ValueError, match=r"row 4 .* outside the domain"):
        rod(jp.read_observations(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("headings", "coordinates", "field"),
    [
        ("x,time [s],T [K],u", "xt", "u"),
        ("x,Zeit,T,u", "xt", "u"),
        ("x,u,T (K),note", "xt", "u"),
        ("x,t,Temp,id", "x", "T"),
        ("x,t (s),id,run", "x", "T"),
        ("x,P,pressure,id", "x", "p"),
    ],
)
def test_another_letter_case_is_refused_where_something_else_could_be_meant(
    read, headings, coordinates, field
):
    with pytest.raises(ValueError, match="The columns of") as refusal:
        read(f"{headings}\n1,2,3,4\n", coordinates, field)
    assert headings.replace(",", ", ") in str(refusal.value) and "columns=" in str(refusal.value)


@pytest.mark.parametrize("headings", ["X,T,U,ID", "X,T (s),U,battery", "x,t,U,U_std"])
def test_another_letter_case_is_matched_where_nothing_else_could_be(read, headings):
    assert read(f"{headings}\n1,2,3,4\n", fields="u") == {"x": [1], "t": [2], "u": [3]}


def test_columns_says_which_is_which(read):
    text = "x,time [s],T [K],u\n1,2,3,4\n"
    for columns in {"t": "time [s]"}, {"t": "time"}, {"t": "Time"}, {"t": 1}, ["x", "t", None, "u"]:
        assert read(text, fields="u", columns=columns) == {"x": [1], "t": [2], "u": [4]}
    assert read(text, columns={"t": "time", "T": "u"})["T"] == [4]
    assert read(SPACED, columns=["x", "t", "T"]) == read(BODY, columns={"x": 0, "t": 1, "T": 2}) == READINGS
    wrong = {"Did you mean": {"t": "tme [s]"}, "name first": {"u": "v"}, "0 to 3": {"t": 4}, "lists 1": ["x"]}
    for message, columns in wrong.items():
        with pytest.raises(ValueError, match=message):
            read(text, columns=columns)


def test_a_column_for_each_sensor(read):
    expected = {"x": [0.1, 0.1, 0.2], "t": [0, 1, 0], "T": [300, 302, 301]}
    body = "\n0,300,301\n1,302,\n"
    named = {"t": "time", "T @ x=0.1": "TC1", "T @ x=0.2": "TC2"}
    assert read("time,TC1,TC2" + body, columns=named) == expected
    assert read("t,1,2" + body, columns={"T @ x=0.1": "1", "T @ x=0.2": "2"}) == expected
    assert read("t,T(x=0.1),T (K) @ x=0.2" + body) == expected
    comsol = "% Nodes: 2\n% x     T (K) @ t=0     T (K) @ t=0.5\n0.1 300 301\n0.2 302 303\n"
    assert read(comsol) == {"x": [0.1, 0.2] * 2, "t": [0, 0, 0.5, 0.5], "T": [300, 302, 301, 303]}
    with pytest.raises(ValueError, match="coordinate 'x'"):
        read("t,T @ x=0.1,u" + body, fields="Tu")


@pytest.mark.parametrize(
    ("first", "second", "options", "seconds"),
    [
        ("2024-03-31 23:59:50", "2024-04-01T00:00:00.5", {}, [0, 10.5]),
        ("2024-03-31T01:59:50+01:00", "2024-03-31T03:00:00+02:00", {}, [0, 10]),
        ("2024-03-31 12:00", "2024-03-31 12:01", {"start": "2024-03-31 11:59"}, [60, 120]),
        ("02.04.2024 12:00:00", "03.04.2024 12:00:00", {}, [0, 86400]),
        ("3/31/24 11:59:50 AM", "3/31/24 1:00:00 PM", {}, [0, 3610]),
        ("03/04/2024 10:00", "03/04/2024 10:01", {}, [0, 60]),
        ("03/04/2024", "04/04/2024", {"dayfirst": True}, [0, 86400]),
        ("03/04/2024", "04/04/2024", {"dayfirst": False}, [0, 31 * 86400]),
        ("31-Mar-2024 10:00:00", "01-Apr-2024 10:00:00", {}, [0, 86400]),
        ("0:00:10", "1 days 00:00:00", {}, [10, 86400]),
        ("00:10.5", "01:00.0", {}, [10.5, 60]),
        ("14:30:00", "2:30:05 pm", {"start": "14:29:00"}, [60, 65]),
    ],
)
def test_timestamps_become_seconds(read, first, second, options, seconds):
    assert read(f"t,x,T\n{first},0.5,300\n{second},0.5,301\n", **options)["t"] == seconds


def test_a_date_beside_a_time_is_one_moment_and_a_time_alone_says_where_it_starts(read):
    text = "Date;Time;x;T\n31.03.2024;08:00:00;0,5;300\n01.04.2024;08:00:10;0,5;301\n"
    assert read(text, columns={"t": "Time"})["t"] == read(text, columns={"t": "Date"})["t"] == [0, 86410]
    with pytest.warns(UserWarning, match="from 08:00:00"):
        assert read("t,x,T\n08:00:00,0.5,300\n08:00:10,0.5,301\n")["t"] == [0, 10]


@pytest.mark.parametrize(
    ("code", "shown"), [("-9999", "-9999"), ("9.9E+37", r"9.9e\+37"), ("-32768", "-32768")]
)
def test_a_loggers_code_is_named_and_left_out(read, code, shown):
    text = CLEAN.replace("0.5,2,", f"0.5,2,{code}")
    with pytest.warns(UserWarning, match=f"'T' .* {shown} in row 3.* left out"):
        assert read(text) == READINGS
    assert read(text, missing=float(code)) == READINGS
    assert read(text, missing=[])["T"][1] == float(code)
    with pytest.warns(UserWarning, match=f"{shown} in row 1.* kept"):
        rod({"x": 0.5, "t": [1, 2], "T": [300, float(code)]})


def test_dates_that_a_spreadsheet_shows_as_numbers_are_named(read):
    with pytest.warns(UserWarning, match="45382.5, like a spreadsheet's dates"):
        assert read("x,t,T\n0,45382.5,300\n")["t"] == [45382.5]
    assert read("x,t (s),T\n0,45382.5,45382.5\n")["t"] == [45382.5]


def test_a_number_that_may_be_a_reading_is_kept(read):
    assert read("x,t,T\n0,0,-2000\n0,1,-999\n0,2,0\n")["T"] == [-2000, -999, 0]
    with pytest.warns(UserWarning, match="999 in row 3.* kept"):
        assert read("x,t,T\n0,0,300\n0,1,999\n")["T"] == [300, 999]
    assert read(CLEAN.replace("0.5,2,", "0.5,2,OPEN"), missing=["OPEN"]) == READINGS


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Average,2,-474.9\n",
        CLEAN.replace("T", "T,note") + "0.5,2,-474.9,Average\n",
        "id,x,t,T\nA,0.25,1.5,300.5\nB,0.75,2.5,-1250.25\n\nTotal:,1,4,-949\n",
    ],
)
def test_a_summary_row_is_named_and_left_out(read, text):
    with pytest.warns(UserWarning, match="Row 5 .* headed '(Average|Total:)'"):
        assert read(text) == READINGS


def test_a_workbook(read, tmp_path):
    book, path, noon = openpyxl.Workbook(), tmp_path / "rig.XLSX", datetime.datetime(2024, 3, 31, 12)
    book.active.append(["Notes on the rig, by the day shift"])
    sheet = book.create_sheet("Run 1")
    for row in (
        [],
        ["Rod"],
        ["x", "t", "T"],
        [1 / 3, noon, 300],
        ["0.5", noon.replace(minute=1), 1e-7, None, "?"],
    ):
        sheet.append(row)
    book.save(path)
    assert read(path) == {"x": [1 / 3, 0.5], "t": [0, 60], "T": [300, 1e-7]}
    book.copy_worksheet(sheet)["C5"] = "broken"
    book.save(path)
    with pytest.raises(ValueError, match="one of: Run 1, Run 1 Copy"):
        read(path)
    with pytest.raises(ValueError, match="'broken' in row 5"):
        read(path, sheet="Run 1 Copy")
    for name, message in ("a.csv", r"must end in \.xlsx"), ("a.xls", r"Save it as \.xlsx"):
        with pytest.raises(ValueError, match=message):
            read(path := path.rename(tmp_path / name), encoding="cp1252")
    (tmp_path / "text.xlsx").write_text(CLEAN)
    with pytest.raises(ValueError, match="could not be opened as a workbook"):
        read(tmp_path / "text.xlsx")


def workbook(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ([1.234, 2.345, "2,5"], {}, [1.234, 2.345, 2.5]),
        ([1.234, 2.345, "2,500"], {"decimal": ","}, [1.234, 2.345, 2.5]),
        ([1.5, "0.750", "1.234"], {}, [1.5, 0.75, 1.234]),
        ([1.5, 2, "1.234"], {}, None),
        ([1.5, 2.5, "1,234"], {}, None),
        ([1.5, "2,5", "1.234"], {}, None),
    ],
)
def test_text_in_a_workbook_neither_changes_its_numbers_nor_turns_into_thousands(
    read, tmp_path, cells, options, values
):
    path = workbook(tmp_path / "a.xlsx", ["x", "T"], *enumerate(cells))
    if values:
        assert read(path, "x", **options)["T"] == values
    else:
        with pytest.raises(ValueError, match="row 4, which could be decimals or thousands"):
            read(path, "x")


def test_thousands_are_read_only_beside_readings_of_their_size(read):
    assert read("x;T\n1;998,5\n2;1.234\n", "x")["T"] == [998.5, 1234]
    assert read("x;T\n0,5;1.234\n1;2.345\n", "x")["T"] == [1234, 2345]
    with pytest.raises(ValueError, match=r"'1\.234' in row 3, which could be decimals or thousands"):
        read("x;T\n1;2,5\n2;1.234\n", "x")


@pytest.mark.parametrize(
    ("kind", "saved", "is_pending", "values"),
    [
        ("", "", False, None),
        ("", "0", True, None),
        ("", "0", False, [300, 0]),
        ("", "301.5", False, [300, 301.5]),
        (' t="str"', "", False, [300]),
    ],
)
def test_a_formula_gives_its_saved_value_and_is_refused_without_one(
    read, tmp_path, kind, saved, is_pending, values
):
    path = workbook(tmp_path / "a.xlsx", ["x", "T"], [1, 300], [2, "=B2+1.5"])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            cell = f'<c r="B3"{kind}><f>B2+1.5</f><v>{saved}</v></c>'
            text = re.sub('<c r="B3".*?</c>', cell, old.read(name).decode())
            new.writestr(name, text if is_pending else text.replace('fullCalcOnLoad="1"', ""))
    if values:
        assert read(tmp_path / "b.xlsx", "x")["T"] == values
    else:
        with pytest.raises(ValueError, match=r"formula =B2\+1.5 in row 3, which was never calculated"):
            read(tmp_path / "b.xlsx", "x")


def test_a_workbook_may_head_its_sensors_with_numbers(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", ["t", 0.25, 0.5], [1, 300, 301], [2, 302, 303])
    assert read(path, columns={"T @ x=0.25": "0.25"})["T"] == [300, 302]


def test_sensors_on_different_scales_are_converted_or_refused(read):
    text = "t (s),T (K) @ x=0.25,T (°C) @ x=0.5,T (deg F) @ x=0.75\n60,326.5,50,212\n"
    with pytest.raises(ValueError, match=r"are in K and in .* units=\{"):
        read(text)
    assert read(text, units={"T": "K"})["T"] == pytest.approx([326.5, 323.15, 373.15])
    assert read(text, units={"T": "°C"})["T"] == pytest.approx([53.35, 50, 100])
    with pytest.raises(ValueError, match="are in Pa and in kPa"):
        read("t,A,B\ns,Pa,kPa\n1,2,3\n", columns={"T @ x=0": "A", "T @ x=1": "B"})
    with pytest.raises(ValueError, match="some readings are in K and some in °C"):
        read("x,t,T,unit\n0,1,300,K\n1,1,27,°C\n")
    with pytest.raises(ValueError, match="are in K and in °C"):
        rod({"t": [1], "T (K) @ x=0": [300], "T (°C) @ x=1": [27]})
    assert read("t,T (degC) @ x=0,T (°C) @ x=1,T (top) @ x=2\n1,2,3,4\n")["T"] == [2, 3, 4]


@pytest.mark.parametrize(
    ("text", "options", "t"),
    [
        ("x,t (min),T\n0,5,1\n", {"units": {"t": "s"}}, 300),
        ("x,t,T\nm,Hours,K\n0,2,1\n", {"units": {"t": "min"}}, 120),
        ("x,time [ms],T\n0,5,1\n", {"units": {"t": "s"}, "columns": {"t": "time"}}, 0.005),
        ("0,5,1\n", {"units": {"t": "s"}, "columns": ["x", "t (min)", "T"]}, 300),
        ("x,t (hh:mm:ss),T\n0,0:30:00,1\n", {"units": {"t": "h"}}, 0.5),
        ("x,t (W m-2),T\n0,5000,1\n", {"units": {"t": "kW/m2"}}, 5),
    ],
)
def test_units_converts_from_the_unit_in_the_heading(read, text, options, t):
    assert read(text, **options)["t"] == pytest.approx([t])


@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"x": "m"}, "states no unit"),
        ({"t": "m"}, "cannot be converted"),
        ({"t": "moments ("}, "no unit that pint knows"),
        ({"y": "m"}, "no column holds"),
        ("SI", "must be a dict"),
    ],
)
def test_units_that_cannot_be_honoured_are_refused(read, units, message):
    with pytest.raises(ValueError, match=message):
        read("x,t (min),T\n0,5,1\n", units=units)


def test_the_command_takes_units(tmp_path):
    (tmp_path / "a.csv").write_text("x,t (min),T\n0,5,1\n")
    assert read_readings(tmp_path / "a.csv", None, ["t = s"])["t"].tolist() == [300]
    with pytest.raises(ValueError, match="NAME=UNIT"):
        read_readings(tmp_path / "a.csv", None, ["s"])


def test_readings_that_would_fit_the_domain_in_si_are_refused_until_the_unit_is_given(tmp_path):
    def problem(text, **options):
        (tmp_path / "a.csv").write_text(text)
        return rod(jp.read_observations(tmp_path / "a.csv", **options)).observations

    minutes = "x (m),t (min),T (K)\n0.5,0.5,300\n0.5,1.5,301\n"
    with pytest.raises(ValueError, match=r'0.5 to 1.5 min, a sliver of .* units=\{"t": "s"\}'):
        problem(minutes)
    assert problem(minutes, units={"t": "s"})["t"].tolist() == [30, 90]
    assert problem(minutes, units={"t": "min"})["t"].tolist() == [0.5, 1.5]
    with pytest.raises(ValueError, match=r'250 to 250 mm, outside .* units=\{"x": "m"\}'):
        problem("x (mm),t,T\n250,1,300\n")
    assert problem("x (mm),t (min),T\n0.01,5,300\n0.01,90,301\n")["t"].tolist() == [5, 90]


@pytest.mark.parametrize(("heading", "cell"), [("sigma", 0.9), ("sigma (°F)", 0.9), ("sigma (mK)", 500)])
def test_an_uncertainty_follows_its_readings_into_their_unit(tmp_path, heading, cell):
    (tmp_path / "a.csv").write_text(f"x,t,T (°F),{heading}\n0.5,1,212,{cell}\n", encoding="utf-8")
    readings = jp.read_observations(tmp_path / "a.csv", units={"T": "K"})
    assert readings.uncertainty("sigma", "T") == pytest.approx([0.5])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_and_can_be_given(read, tmp_path, encoding):
    (tmp_path / "a.csv").write_text(CLEAN.replace("T", "T (°C)" if "le" not in encoding else "T"), encoding)
    with pytest.raises(ValueError, match="encoding="):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", encoding=encoding) == READINGS


def test_a_missing_file_is_not_found(tmp_path):
    with pytest.raises(FileNotFoundError):
        jp.read_observations(tmp_path / "absent.csv")


def test_a_file_is_a_mapping_of_its_columns_of_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("x (m);note;T;fw\n0,25;ok;1,234;1.234\n")
    found = jp.read_observations(tmp_path / "a.csv")
    assert {name: column.tolist() for name, column in found.items()} == {"x (m)": [0.25], "T": [1.234]}
    assert "X" in found and "y" not in found and found.get("y") is None


def test_columns_may_be_arrays_or_one_number():
    assert rod({"x": 0.5, "t": [1, 2], "T": np.array([[3], [4]])}).observations["x"].tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="one length"):
        rod({"x": [0.1, 0.2, 0.3], "t": [1, 2], "T": [3, 4]})


def test_durations_and_dates_in_a_data_frame_become_seconds():
    steps = pd.to_timedelta([0, 10, 20], unit="s")
    dates, readings = pd.Timestamp("2024-03-31") + steps, pd.array([1, 2, None], "Float64")
    for t in steps, steps.as_unit("ms").values, list(steps.to_pytimedelta()), dates, dates.tz_localize("CET"):
        frame = pd.DataFrame({"x": 0.5, "t": t, "T": readings})
        for table in frame, frame.set_index("t"), {"x": 0.5, "t": t, "T": readings}:
            assert rod(table).observations["t"].tolist() == [0, 10]


def test_a_file_needs_no_jax_and_a_problem_no_pandas(python, tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    start = "import sys, jaxpde as jp;"
    python(
        "-c",
        f"{start} jp.read_observations(sys.argv[1]); assert 'jax' not in sys.modules",
        tmp_path / "a.csv",
    )
    problem = "jp.Problem(jp.Box(x=(0, 1)), 'u', lambda at, c: at.u_x, observations={'x': [0], 'u': [1]})"
    python("-c", f"{start} {problem}; assert not {{'pandas', 'xarray'}} & set(sys.modules)")


def test_the_guide_reads_its_two_files_alike(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/sensor-files.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for name, text in zip(
        ["rod.csv", "logger.csv"], re.findall(r"```text\n(.*?)```", page, re.S), strict=True
    ):
        Path(name).write_text(text)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names := {})
    assert capsys.readouterr().out.strip() == "[300.5 301.2 310.4]"
    assert sorted(names["problem"].observations["T"]) == [300.5, 301.2, 310.4]
