"""Questions for the planted grader, each with responses such as a small class might send."""


def symbols(**aliases):
    return {"symbols": {code: {"latex": code, "aliases": each} for code, each in aliases.items()}}


def case(answer, mark, **params):
    return {"answer": answer, "mark": mark, "params": params, "feedback": "See the notes."}


UNITS = {"physical_quantity": True}

HISTORY = [
    ("x**2-5*x+6", {}, ["x^2-5x+6", "x^2+5x+6", "x**2 - 5*x + 6", "x^2-6"]),
    ("(a+b)*(a-2*b)", {}, ["a^2-ab-2b^2+0", "a^2-2b^2", "a^2-ab-2b^2"]),
    ("rho*g*h", symbols(rho=["density", "p"], g=[], h=[]), ["rho g h", "density*g*h", "g*h"]),
    ("A*cos(omega*t)", {}, ["Acos(omega t)", "A sin(omega t)", "A*cos(omega*t)"]),
    ("x*log(x)-x", {}, ["x log(x)-x", "1/x", "x(log(x)-1)"]),
    ("asin(x/2)", {}, ["asin(0.5x)", "asin(x)", "sin(x/2)"]),
    ("mass*v**2/2", symbols(mass=["m"], v=[]), ["mass v^2/2", "0.5*mass*v^2", "mass*v"]),
    ("R*r/(R+r)", {}, ["Rr/(R+r)", "R+r", "1/R+1/r"]),
    ("2*pi*r", {"strict_syntax": True}, ["2*pi*r", "pi*r**2", "r*2*pi"]),
    ("y=3*x+2", {}, ["y=3x+2", "y=2+3x", "y=2x+3"]),
    ("0", {}, ["0", "1", "0.0"]),
    ("0.368", {"rtol": 0.05}, ["0.37", "0.368", "0.63", "exp(-1)"]),
    ("-1500", {"rtol": 0.02}, ["-1500", "-1.5e3", "-150"]),
    ("9.81", {"atol": 0.1}, ["9.8", "9.81", "10", "98.1"]),
    ("12", {"criteria": "response <= answer"}, ["10", "11", "15"]),
    ("n*p", {"cases": [case("n", 0), case("p*N", 1)]}, ["np", "n", "p"]),
    ("2.5", {"cases": [case("143", 1, rtol=0.01), case("5", 0)]}, ["2.5", "5/2", "143", "5"]),
    ("2 km", UNITS | {"atol": 0.05}, ["2 km", "2000 m", "3 km"]),
    ("0.25 s", UNITS | {"rtol": 0.01}, ["0.25 s", "0.5 s", "4 s"]),
    (0, {"atol": 0.01}, [0.001, 1, 0.5]),
    ([1, 2.5, -3], {"atol": 0.01}, [[1, 2.5, -3], [2.5, 1, -3], [1, 2.5]]),
]
