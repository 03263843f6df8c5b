"""What `poolwatch explain` prints, for one cluster or for several."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from poolwatch.console.exports.document import Json, explanation_json, fit_json, marks
from poolwatch.console.exports.estimate_document import estimate_json
from poolwatch.console.exports.job_document import job_json, verdict_json
from poolwatch.console.flags.options import Options
from poolwatch.console.flags.subjects import find_subject
from poolwatch.console.opening import read_with_events
from poolwatch.console.output import SIMULATED, print_answer, print_json, print_lines, tell_warnings
from poolwatch.console.wording.answers import whether_it_fits, why_it_waits
from poolwatch.console.wording.clusters import Reply, each_reply, same_job_lines, where_it_starts
from poolwatch.console.wording.estimates import estimated
from poolwatch.console.wording.jobs import about_job
from poolwatch.console.wording.parts import section
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.diagnosis.elsewhere import verdict_in, whole_job
from poolwatch.core.diagnosis.estimate import estimate
from poolwatch.core.diagnosis.explain import explain
from poolwatch.core.diagnosis.job_answers import Sized, explain_gang, explain_manifest, explain_size
from poolwatch.core.diagnosis.trial import would_fit
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Waiting
from poolwatch.core.model.jobs import JobVerdict, Manifest
from poolwatch.core.model.records import Event
from poolwatch.core.model.verdicts import Obstacle
from poolwatch.widgets.text import Cell, toned


class Answer(NamedTuple):
    document: Json
    lines: list[Cell]


class Question(NamedTuple):
    """One of the first three is set, and the rest go with `gpus`."""

    subject: str | None
    manifest: Manifest | None
    gpus: int | None
    pods: int | None
    within: str | None
    requests: dict[str, int]
    pool: str | None

    def answer(self, fleet: Fleet, analyst: Analyst, namespace: str | None, events: Sequence[Event] = ()) -> Answer:
        """Where the pods that would decide it cannot be seen, a recorder's summary gives an approximate one."""
        guess = estimate(fleet, self.gpus, self.pods or 1, self.pool, namespace) if self.gpus else None
        if guess is None:
            return self._exact(fleet, analyst, namespace, events)
        unknown = {"fits": None, "verdict": "unknown", "obstacle": Obstacle.NOT_EVALUATED.value, "seats": None}
        exact = Answer(unknown | {"pods": guess.pods} | marks(fleet), [])
        exact = self._exact(fleet, analyst, namespace, events) if fleet.pools else exact
        if exact.document["fits"] is not None:
            return exact
        return Answer(exact.document | {"approximate": estimate_json(guess)}, [*estimated(guess)])

    def _exact(self, fleet: Fleet, analyst: Analyst, namespace: str | None, events: Sequence[Event]) -> Answer:
        subject = find_subject(fleet, namespace, self.subject) if self.subject else None
        if isinstance(subject, Waiting):
            found = explain(fleet, analyst, subject, [e for e in events if e.namespace == subject.pod.namespace])
            return Answer(explanation_json(found) | marks(fleet), [*why_it_waits(found, fleet.at)])
        if self.gpus and not self.pods and not self.within:
            fit = would_fit(fleet, analyst, self.gpus, self.requests, self.pool, namespace)
            return Answer(fit_json(fit) | marks(fleet), [*whether_it_fits(fit)])
        if subject:
            job = explain_gang(fleet, analyst, subject)
        elif self.manifest:
            job = explain_manifest(fleet, analyst, self.manifest)
        else:
            size = Sized(self.gpus or 0, self.pods or 1, self.within, self.requests, namespace)
            job = explain_size(fleet, analyst, size, self.pool)
        return Answer(job_json(fleet, job) | marks(fleet), [*about_job(fleet, job)])


def answer_once(question: Question, options: Options, at: float | None, as_json: bool) -> None:
    fleet, events = read_with_events(options, at, (question.subject or "").rpartition("/")[2])
    tell_warnings(fleet, mark_simulated=as_json)
    document, lines = question.answer(fleet, Analyst(), options.namespace, events)
    if as_json:
        print_json(document)
    else:
        print_answer(fleet, lines, options.ascii)


def _same_job(subject: str, fleets: Mapping[str, Fleet], namespace: str | None) -> dict[str, JobVerdict]:
    """What waits in just one cluster, judged in each of the others."""
    homes = {}
    for context, fleet in fleets.items():
        with suppress(PoolwatchError):
            homes[context] = whole_job(fleet, find_subject(fleet, namespace, subject))
    job = next(iter(homes.values())) if len(homes) == 1 else None
    return {name: verdict_in(fleet, Analyst(), job) for name, fleet in fleets.items() if job and name not in homes}


def answer_everywhere(question: Question, options: Options, at: float | None, as_json: bool) -> None:
    from poolwatch.console.clusters import read_clusters, tell_warnings_of

    readings, replies = read_clusters(options, at), list[Reply]()
    tell_warnings_of(readings)
    for context, _, fleet, error in readings:
        try:
            found = question.answer(fleet, Analyst(), options.namespace) if fleet else None
        except PoolwatchError as refusal:
            found, error = None, str(refusal)
        replies.append(Reply(context, *found) if found else Reply(context, None, [], error))
    fleets = {each.context: each.fleet for each in readings if each.fleet}
    elsewhere = _same_job(question.subject, fleets, options.namespace) if question.subject else {}
    if as_json:
        moved = {context: {"same_job": verdict_json(found)} for context, found in elsewhere.items()}
        entries = [{"context": r.context, "answer": r.document, "error": r.error} for r in replies]
        print_json({"clusters": [entry | moved.get(r.context, {}) for entry, r in zip(entries, replies, strict=True)]})
    else:
        simulated = [toned(f"! {SIMULATED}", "warn")] * any(fleet.origin.simulated for fleet in fleets.values())
        if question.subject:
            lines = [*each_reply([reply for reply in replies if reply.context not in elsewhere])][1:]
            lines += (*section("IN THE OTHER CLUSTERS"), *same_job_lines(elsewhere)) if elsewhere else ()
        else:
            lines = [*where_it_starts(replies)]
        print_lines([*simulated, *lines], options.ascii)
    if not any(reply.document for reply in replies):
        raise PoolwatchError("No cluster gave an answer")
