import json
import re
from pathlib import Path

import pytest
from aiohttp import web

from regrade.demo.server import serving
from tests.classroom.conftest import shell, write
from tests.classroom.servers import TOKEN, Canvas, Server

STUDENTS = 250


def save(scores, name="lab.json"):
    items = [{"student": s, "score": v, "comment": f"é & {v}=\n"} for s, v in scores.items()]
    Path(name).write_text(json.dumps(items))


@pytest.fixture
def canvas(course):
    server = Canvas(f"login{number}" for number in range(STUDENTS))
    rows = "".join(f"S{number};Login{number}\r\n" for number in range(STUDENTS))
    write(course.home, {"map.csv": f"\ufeffGitHub;SIS Login ID\r\n{rows}"})
    course.sections["CanvasMapper"] = {"map_path": "~/map.csv"}
    with serving(server.handle) as url:
        section = {"host_name": url, "access_token": TOKEN, "course_name": "Course 55"}
        course.sections["Canvas"] = section
        yield server


def test_250_students_are_uploaded_once_each_through_paging_and_throttling(course, canvas):
    save({f"s{number}": number for number in range(STUDENTS)})
    refusals = {0: 429, 20: 403}

    def throttle(request):
        if status := refusals.get(len(canvas.requests) % 40):
            return web.Response(status=status, text=f"{status} Forbidden (Rate Limit Exceeded)")
        return None

    canvas.interfere = throttle
    assert "250 would upload" in course.grade("upload", "--dry-run").out
    assert {method for method, _ in canvas.requests} == {"GET"}

    done = course.grade("upload")
    assert (done.code, "250 uploaded" in done.out) == (0, True)
    assert "250 unchanged" in course.grade("upload").out
    assert [each["score"] for each in canvas.submissions.values()] == list(range(STUDENTS))
    assert list(canvas.comments.values()) == [[f"é & {number}=\n"] for number in range(STUDENTS)]


def test_a_course_is_found_though_the_user_gave_it_a_nickname(course, canvas):
    canvas.courses[54] |= {"name": "Tuesdays", "original_name": "Course 55"}
    save({"s0": 3})
    assert "1 uploaded" in course.grade("upload").out


def test_whoever_is_left_out_is_listed_and_left_alone(course, canvas):
    rows = "a,login0\nb,login1\nb,login2\nc,login3\nd,login3\ne,other\nf,login5\ng,login6\nh,login7"
    write(course.home, {"map.csv": f"GitHub,SIS Login ID\n{rows}"})
    canvas.submissions[1006]["excused"] = True
    canvas.submissions[1007] |= {"score": 4, "entered_score": 5}
    save(dict.fromkeys("abcdeghz", 5) | {"f": None})

    done = course.grade("upload")

    assert done.code == 3
    assert [path[-4:] for method, path in canvas.requests if method == "PUT"] == ["1000"]
    for line in (
        "g 5 excused",
        "h 5 unchanged",
        "Not uploaded: b: several logins in the CSV file: login1, login2",
        "Not uploaded: c: another GitHub name also has the login login3",
        "Not uploaded: e: other is not a student of the course",
        "Not uploaded: f: ",
        "Not uploaded: z: no login in the CSV file",
    ):
        assert line in done.out


def hang_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize("trouble", [hang_up, lambda request: web.Response(status=504)])
@pytest.mark.parametrize("stage", ["interfere", "after_put"])
def test_a_put_whose_fate_is_unknown_leaves_exactly_one_comment(course, canvas, stage, trouble):
    save({"s0": 5})
    once = iter([trouble])
    setattr(canvas, stage, lambda r: next(once, lambda r: None)(r) if r.method == "PUT" else None)
    assert course.grade("upload").code == 0
    assert (canvas.submissions[1000]["score"], len(canvas.comments[1000])) == (5, 1)


def test_one_refused_score_does_not_stop_the_rest(course, canvas):
    save({"s0": 1, "s1": 2, "s2": 3}, "lab-rollup.json")
    canvas.interfere = lambda r: web.Response(status=400, text=TOKEN) if "/1000" in r.path else None
    done = course.grade("upload", "-d", "rollup", "-s", "S0", "s1", "--json")
    assert (done.code, [each["status"] for each in done.json]) == (3, ["failed", "uploaded"])
    assert TOKEN not in done.out


def test_the_token_does_not_follow_a_link_to_another_host(course, canvas):
    save({"s0": 5})
    other = Server()
    with serving(other.handle) as url:
        link = {"Link": f'<{url}/more>; rel="next"'}
        canvas.interfere = lambda request: web.json_response([], headers=link)
        done = course.grade("upload")
    assert (done.code, other.requests) == (3, [])
    assert "link to another host" in done.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"course_name": "course 55"}, "no course called 'course 55'; did you mean Course 55"),
        ({"course_name": "Course 2"}, "2 courses called 'Course 2'"),
        ({"access_token": "wrong"}, "refused the access_token"),
        ({"access_token": ""}, "set access_token under [Canvas]"),
        ({"host_name": "http://127.0.0.2"}, "only over https"),
    ],
)
def test_wrong_settings_are_named(course, canvas, change, message):
    save({"s0": 5})
    canvas.courses.append({"id": 99, "name": "Course 2"})
    course.sections["Canvas"] |= change
    assert message in course.grade("upload").err


def test_a_test_that_all_fail_alike_is_pointed_out_before_anything_is_uploaded(
    course, canvas, sandbox
):
    dates = '[[lab.dates]]\nsuffix = "due"\ndate = "2024-03-10"\npercentage = 1'
    write(course.home, {"tests/dates.toml": dates})
    course.set_tests(
        shell("date +%T.%N; pwd; cat answer", "right", name="noisy"),
        shell("cat own", "right", name="hard"),
        shell("cat own", "a", name="fair"),
    )
    for name, answer, own in (("s0", "right", "a"), ("s1", "right", "b"), ("s2", "", "c")):
        course.student(name)
        write(course.folder / f"lab-{name}-due", {"answer": answer, "own": own})
    graded = course.grade("class", "-d", "due")
    assert re.findall("All .* alike", graded.out) == [
        "All 3 students fail test noisy, 2 of them alike"
    ]
    assert course.grade("rollup").code == 0

    for file in ("due", "rollup"):
        done = course.grade("upload", "-d", file, "-s", "s2")
        assert (done.code, "Nothing was uploaded" in done.err) == (3, True)
    assert not canvas.requests
    assert "3 would upload" in course.grade("upload", "-d", "due", "--dry_run").out
    assert "3 uploaded" in course.grade("upload", "-d", "due", "--despite_warnings").out


def test_an_earlier_score_that_an_ungraded_student_would_keep_is_pointed_out(course, canvas):
    save({"s0": 7})
    course.grade("upload")
    save({"s0": None})
    done = course.grade("upload")
    assert (done.code, "Canvas still has 7." in done.out) == (3, True)


def test_grading_one_student_again_keeps_the_others_late_work(course, canvas):
    course.set_tests(shell("sh a.sh", "hi", rubric=100))
    date = '[[lab.dates]]\nsuffix = "%s"\ndate = "2026-03-05"\npercentage = %s\n'
    write(course.tests.parent, {"dates.toml": date % ("due", 1) + date % ("late", 0.75)})
    for student in ("s0", "s1"):
        course.student(student)
        write(course.folder / f"lab-{student}-due", {"a.sh": "echo no"})
        write(course.folder / f"lab-{student}-late", {"a.sh": "echo hi"})
    for words in (("-d", "due"), ("-d", "late"), ("-d", "late", "-s", "s1")):
        assert course.grade("class", *words).code == 0
    assert course.grade("rollup").code == 0
    assert course.grade("upload", "-d", "rollup", "--despite_warnings").code == 0
    assert [canvas.submissions[each]["score"] for each in (1000, 1001)] == [75, 75]


def test_a_wrong_subdir_uploads_no_zeros(course, canvas):
    course.set_tests(shell("sh a.sh", "hi", rubric=100), subdir="part1")
    for student in ("s0", "s1"):
        course.student(student, {"Part1/a.sh": "echo hi"})
    assert "No student has anything to test" in course.grade("class").out
    assert course.grade("upload").code != 0
    assert [canvas.submissions[each]["score"] for each in (1000, 1001)] == [None, None]
