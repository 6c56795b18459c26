"""A hot steel rod is dropped into a stirred bath, which is one temperature at each time. Both even out."""

import jaxpde as jp

K, CAPACITY, FILM = 15.0, 3.8e6, 2000.0  # W/(m K), J/(m3 K), W/(m2 K)
BATH = 1e5  # J/K, for each square metre of the rod's skin


def skin(at, c):
    lost = FILM * (at.T - at.bath)
    return K * at.T_n + lost, BATH * at.bath_t - lost


problem = jp.Problem(
    domain=jp.Box(x=(-0.02, 0.02), y=(-0.01, 0.01), name="skin") * jp.Box(t=(0, 60)),
    fields=("T", jp.Field("bath", of="t")),
    residual=lambda at, c: CAPACITY * at.T_t - K * at.laplacian("T"),
    conditions={
        "start": jp.Condition("t_min", lambda at, c: (at.T - 95, at.bath - 20)),
        "skin": jp.Condition("skin", skin),
    },
)

if __name__ == "__main__":
    solution = jp.solve(problem)
    print(solution.report)
    print(f"After a minute the bath is at {solution(x=0, y=0, t=60)['bath']:.2f} degrees.")
    solution.plot("water_bath.png", x=0, y=0)
