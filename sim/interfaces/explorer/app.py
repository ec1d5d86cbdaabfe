"""The explorer's HTTP interface. It is internal: only its own page may rely on it."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Form, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles

from sim.errors import InputError
from sim.inputs.spec import catalog
from sim.interfaces.explorer import starts
from sim.interfaces.explorer.answers import idle_answer, refusal
from sim.interfaces.explorer.assumptions import assumed_keys
from sim.interfaces.explorer.controls import controls, flattened
from sim.interfaces.explorer.editing import Change, edited
from sim.interfaces.explorer.guard import Guard
from sim.interfaces.explorer.job import Jobs
from sim.interfaces.explorer.questions import Question
from sim.interfaces.explorer.workspace import MAX_UPLOAD_BYTES, Workspace

Text = Annotated[str, Body()]
MaybeText = Annotated[str | None, Body()]


def create_app(workspace: Workspace, jobs: Jobs, first_text: str) -> Guard:
    app = FastAPI(openapi_url=None)

    @app.exception_handler(InputError)
    def refuse(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"error": refusal(error, workspace)}, 400)

    @app.get("/api/start")
    def start() -> dict[str, Any]:
        return {
            "text": first_text,
            "shipped": starts.shipped_scenarios(),
            "hardware": catalog.hardware_names(),
            "upload_bytes": MAX_UPLOAD_BYTES,
        }

    @app.post("/api/scenario")
    def scenario(text: Text, changes: Annotated[list[Change], Body()]) -> dict[str, Any]:
        return _described(workspace, text, changes)

    @app.post("/api/command")
    def command(
        command: Text, hardware: MaybeText = None, model_of: MaybeText = None
    ) -> dict[str, Any]:
        return starts.from_command(workspace, command, hardware, model_of)._asdict()

    @app.post("/api/upload")
    def upload(file: UploadFile, text: Annotated[str, Form()] = "") -> dict[str, Any]:
        text = text.replace("\r\n", "\n")  # a form's line ends
        return starts.from_upload(workspace, file.filename or "", file.file.read(), text)._asdict()

    @app.post("/api/run")
    async def run(request: Request, question: Question) -> Response:
        await run_in_threadpool(lambda: workspace.check_size(workspace.scenario(question.text)))
        if await request.is_disconnected():
            return Response(status_code=204)
        return StreamingResponse(jobs.events(question), media_type="application/x-ndjson")

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    return Guard(app)


def _described(workspace: Workspace, text: str, changes: list[Change]) -> dict[str, Any]:
    """Return as much as can be said before a fault, so that a model which does not fit still has
    its controls.
    """
    answer: dict[str, Any] = {}
    try:
        with workspace.confining():
            text = answer["text"] = edited(text, workspace.document(text), changes)
            scenario = workspace.scenario(text)
            answer["controls"] = [control._asdict() for control in controls(scenario)]
            answer["settings"] = flattened(scenario.document.data)
            answer["assumed"] = assumed_keys(text)
            answer["idle"] = idle_answer(scenario)
            workspace.check_size(scenario)
    except InputError as error:
        answer["error"] = refusal(error, workspace)
    return answer
