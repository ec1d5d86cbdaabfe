"""How the rate of a workload changes over a day or a week."""

from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import BadKey, quoted, suggest
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Amount, Seconds, Spec
from sim.inputs.spec.profile_counts import MAX_STEPS, read_counts


class Profile(Spec):
    """The rate is the workload's `rate` times a factor that changes with each step.

    A name is a shipped profile.
    """

    step_s: Seconds = Field(alias="step", description="How long each factor holds.")
    factors: tuple[Amount, ...] | None = Field(
        None,
        min_length=1,
        max_length=MAX_STEPS,
        description=(
            "They are scaled to a mean of 1, and repeated. Default, for a trace: its own sessions' "
            "starts."
        ),
    )
    path: str | None = Field(
        None, description="A CSV file with a count for each step, in place of `factors`."
    )
    column: str | None = Field(None, description="The column of that file which has the counts.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.step_s:
            raise BadKey("step", "must be above zero")
        if self.factors and not any(self.factors):
            raise BadKey("factors", "are all zero; give some traffic")
        if self.column:
            raise BadKey("column", "names a column of the file `path`; add that, or remove this")
        return self


def resolve_profile(document: Document) -> Any:
    """Return a profile's keys with the factors of its name or of its file, so that the scenario
    stands alone.
    """
    if isinstance(document.data, str):
        document = document.part((), {"base": document.data})
    if not isinstance(document.data, dict):
        return document.data
    data = dict(document.data)
    if (name := data.pop("base", None)) is not None:
        if (path := catalog.locate(catalog.PROFILES, str(name), document.folder)) is None:
            hint = suggest(name, catalog.names(catalog.PROFILES))
            raise document.error((), f"{quoted(name)} is neither in the catalog nor a file; {hint}")
        data = Document.read(path).data | data
    if data.get("path") is None:
        return data
    if "factors" in data or data.get("column") is None:
        raise document.error(("path",), "give it a `column`, and no `factors`")
    if (file := catalog.existing_path(str(data["path"]), document.folder)) is None:
        raise document.error(("path",), f"{quoted(data['path'])} is not a file; check the name")
    counts = read_counts(file, str(data["column"]))
    return {key: value for key, value in data.items() if key not in ("path", "column")} | {
        "factors": counts
    }
