"""What `poolwatch explain` prints, for one cluster or for several."""

from collections.abc import Sequence
from typing import NamedTuple

from poolwatch.console.exports.document import Json, explanation_json, fit_json, marks
from poolwatch.console.exports.job_document import job_json
from poolwatch.console.flags.options import Options
from poolwatch.console.flags.subjects import find_subject
from poolwatch.console.opening import read_with_events
from poolwatch.console.output import print_answer, print_json, print_lines, tell_warnings
from poolwatch.console.wording.answers import whether_it_fits, why_it_waits
from poolwatch.console.wording.jobs import about_job
from poolwatch.console.wording.parts import Lines, section
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.diagnosis.explain import explain
from poolwatch.core.diagnosis.job_answers import Sized, explain_gang, explain_manifest, explain_size
from poolwatch.core.diagnosis.trial import would_fit
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Waiting
from poolwatch.core.model.jobs import Manifest
from poolwatch.core.model.records import Event
from poolwatch.core.words import some
from poolwatch.widgets.text import Cell, toned


class Question(NamedTuple):
    """One of the first three is set, and the rest go with `gpus`."""

    subject: str | None
    manifest: Manifest | None
    gpus: int | None
    pods: int | None
    within: str | None
    requests: dict[str, int]
    pool: str | None

    def answer(self, fleet: Fleet, namespace: str | None, events: Sequence[Event] = ()) -> tuple[Json, Lines]:
        analyst = Analyst()
        subject = find_subject(fleet, namespace, self.subject) if self.subject else None
        if isinstance(subject, Waiting):
            found = explain(fleet, analyst, subject, [e for e in events if e.namespace == subject.pod.namespace])
            return explanation_json(found) | marks(fleet), why_it_waits(found, fleet.at)
        if self.gpus and not self.pods and not self.within:
            fit = would_fit(fleet, analyst, self.gpus, self.requests, self.pool, namespace)
            return fit_json(fit) | marks(fleet), whether_it_fits(fit)
        if subject:
            job = explain_gang(fleet, analyst, subject)
        elif self.manifest:
            job = explain_manifest(fleet, analyst, self.manifest)
        else:
            size = Sized(self.gpus or 0, self.pods or 1, self.within, self.requests, namespace)
            job = explain_size(fleet, analyst, size, self.pool)
        return job_json(fleet, job) | marks(fleet), about_job(fleet, job)


def answer_once(question: Question, options: Options, at: float | None, as_json: bool) -> None:
    fleet, events = read_with_events(options, at, (question.subject or "").rpartition("/")[2])
    tell_warnings(fleet, mark_simulated=as_json)
    document, lines = question.answer(fleet, options.namespace, events)
    if as_json:
        print_json(document)
    else:
        print_answer(fleet, lines, options.ascii)


def answer_everywhere(question: Question, options: Options, at: float | None, as_json: bool) -> None:
    from poolwatch.console.clusters import read_clusters

    clusters: list[Json] = []
    lines: list[Cell] = []
    for context, _, fleet, error in read_clusters(options, at):
        document, words, failure = None, iter(list[Cell]()), error
        try:
            document, words = question.answer(fleet, options.namespace) if fleet else (document, words)
        except PoolwatchError as refusal:
            failure = str(refusal)
        clusters.append({"context": context, "answer": document, "error": failure})
        lines += (*section(context), *words, *[toned(failure or "", "warn")] * bool(failure))
    starts = [each["context"] for each in clusters if each["answer"] and each["answer"].get("fits")]
    if as_json:
        print_json({"clusters": clusters})
    else:
        where = f"It would start now in {some(starts, 10)}" if starts else "No cluster that answered would start it now"
        print_lines(lines[1:] if question.subject else [toned(where, "bold"), *lines], options.ascii)
    if not any(each["answer"] for each in clusters):
        raise PoolwatchError("No cluster gave an answer")
