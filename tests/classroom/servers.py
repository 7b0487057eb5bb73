"""Canvas and GitHub on loopback, written from their API documentation."""

import io
import json
import re
import zipfile
from datetime import datetime

from aiohttp import web

TOKEN = "secret-token"


def page(request, items, default, most, wrap=lambda items: items):
    size = min(int(request.query.get("per_page", default)), most)
    start = int(request.query.get("bookmark", 0))
    links = [f'<{request.url.update_query(bookmark=0)}>; rel="first"']
    if start + size < len(items):
        links.append(f'<{request.url.update_query(bookmark=start + size)}>; rel="next"')
    return web.json_response(wrap(items[start : start + size]), headers={"link": ",".join(links)})


class Server:
    def __init__(self):
        self.requests = []
        self.interfere = lambda request: None
        """May answer in the server's place."""

    async def handle(self, request):
        self.requests.append((request.method, request.path))
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"message": "Bad credentials"}, status=401)
        instead = self.interfere(request)
        return await self.answer(request) if instead is None else instead


class Canvas(Server):
    def __init__(self, logins):
        super().__init__()
        self.courses = [{"id": 1, "access_restricted_by_date": True}]
        self.courses += [{"id": number, "name": f"Course {number}"} for number in range(2, 60)]
        self.users = dict(enumerate(logins, 1000))
        self.submissions = {user: {"user_id": user, "score": None} for user in self.users}
        self.comments = {user: [] for user in self.users}
        self.after_put = lambda request: None

    async def answer(self, request):
        course = "/api/v1/courses/55"
        submissions = f"{course}/assignments/7/submissions"
        lists = {
            "/api/v1/courses": self.courses,
            f"{course}/assignments": [{"id": 6, "name": "lab0"}, {"id": 7, "name": "lab"}],
            f"{course}/enrollments": [
                {"user_id": user, "user": {"login_id": login}} for user, login in self.users.items()
            ],
            submissions: list(self.submissions.values()),
        }
        if request.path in lists:
            return page(request, lists[request.path], default=10, most=40)
        user = int(request.path.removeprefix(f"{submissions}/"))
        if request.method == "PUT":
            form = await request.post()
            score = float(form["submission[posted_grade]"])
            self.submissions[user] |= {"score": score, "entered_score": score, "excused": False}
            self.comments[user].append(form["comment[text_comment]"])
            if (instead := self.after_put(request)) is not None:
                return instead
        return web.json_response(self.submissions[user])


class GitHub(Server):
    def __init__(self):
        super().__init__()
        self.storage_url = ""
        self.storage_headers = []
        self.artifacts, self.runs, self.zips = {}, {}, []

    def add(self, repository, grade, run=1, file="grade-results.json", expired=False, **origin):
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(file, json.dumps({"grade": grade, "possiblePoints": 300}))
        self.zips.append(stream.getvalue())
        artifact = {"id": len(self.zips), "name": origin.pop("name", "grade-results")}
        origin = {"id": run, "head_repository_id": 1, "head_branch": "trunk"} | origin
        artifact |= {"expired": expired, "workflow_run": origin}
        self.artifacts.setdefault(repository, []).insert(0, artifact)

    async def storage(self, request):
        self.storage_headers.append(request.headers)
        return web.Response(body=self.zips[int(request.path[1:]) - 1])

    async def answer(self, request):
        assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
        name, rest = re.fullmatch(r"/repos/cs1/([^/]+)(.*)", request.path).groups()
        url = str(request.url.with_path(f"/repos/cs1/{name}"))
        if name not in self.artifacts:
            return web.json_response({"message": "Not Found"}, status=404)
        if not rest:
            page_url = f"https://github.com/cs1/{name}"
            about = {"id": 1, "url": url, "html_url": page_url, "default_branch": "trunk"}
            return web.json_response(about)
        if rest == "/actions/artifacts":
            items = [
                each | {"archive_download_url": f"{url}/actions/artifacts/{each['id']}/zip"}
                for each in self.artifacts[name]
            ]
            return page(request, items, 30, 100, lambda some: {"artifacts": some})
        if rest.endswith("/zip"):
            location = f"{self.storage_url}/{rest.split('/')[-2]}?sig=signed"
            return web.Response(status=302, headers={"Location": location})
        if rest == "/actions/runs":
            runs = self.runs.get(name, [])
            if "created" in request.query:
                before = datetime.fromisoformat(request.query["created"].removeprefix("<"))
                runs = [run for run in runs if datetime.fromisoformat(run["created_at"]) < before]
            return web.json_response({"workflow_runs": runs[: int(request.query["per_page"])]})
        return web.json_response({"jobs": [{"id": 77, "conclusion": "success"}]})
