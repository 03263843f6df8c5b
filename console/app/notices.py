"""What must be said above every page: that the data is past, stale, partial or still coming."""

from poolwatch.console.app.archive import Archive
from poolwatch.console.app.replay import Replay
from poolwatch.console.app.session import Session
from poolwatch.console.shared_history import RecorderRefused
from poolwatch.core.words import duration
from poolwatch.widgets.keys import shown
from poolwatch.widgets.text import Cell, local_time, toned

_BEHIND = 2


def data_age(session: Session, step: int) -> str:
    fleet = session.moment.fleet
    if fleet.origin.loading:
        return ""
    if fleet.origin.kind == "file":
        return local_time(fleet.at, "%m-%d %H:%M")
    if fleet.origin.replay:
        return f"{duration(session.source.now() - fleet.at)} ago"
    age = session.source.now() - (session.source.contact_at() or fleet.at)
    if fleet.origin.stale:
        return f"{duration(age)} old"
    if (behind := session.verdicts_behind) >= _BEHIND:
        return f"verdicts {duration(behind)} old"
    return f"<{step}s" if age < step else duration(age // step * step)


def notices(session: Session, replay: Replay, page_reads_history: bool) -> list[Cell]:
    fleet = session.moment.fleet
    origin, lines = fleet.origin, list[Cell]()
    if origin.replay:
        motion = f"{'playing' if replay.playing else 'paused'} {replay.speed}x"
        keys = f"  {shown('play', 'earlier', 'later', 'slower', 'faster', 'jump')}  {shown('replay')} live"
        lines.append(
            [(" REPLAY ", "warn badge"), (f" {local_time(fleet.at)}", "warn bold"), f"  {motion}", (keys, "dim")]
        )
    elif origin.stale:
        sign_in = f" Press {shown('sign-in')} to sign in." if origin.needs_sign_in else ""
        lines.append(toned(f"The last data is shown.{sign_in} {origin.stale}", "bad"))
    lines += _whose_history(session.archive, origin.replay or page_reads_history)
    if fleet.warnings:
        more = f" ({shown('warnings')} shows all {len(fleet.warnings)})" if fleet.warnings[1:] else ""
        lines.append([("! ", "warn bold"), (fleet.warnings[0], "warn"), (more, "dim")])
    return lines


def _whose_history(archive: Archive, on_screen: bool) -> list[Cell]:
    """With no recorder about there is only one history, and nothing to say."""
    problem = archive.link.problem if archive.link else None
    if on_screen and archive.answered_by:
        away = [(", which is away now", "warn")] if problem else []
        return [[(f"History from {archive.answered_by}", "dim"), *away]]
    if problem and (on_screen or not isinstance(problem, RecorderRefused)):
        why = "The recorder refused" if isinstance(problem, RecorderRefused) else "The recorder is away"
        return [[("! ", "warn bold"), (f"{why}, so history is from the local file: {problem}", "warn")]]
    if on_screen and archive.answered_locally and archive.link and archive.link.shared:
        return [toned("History from the local file. The recorder is back, and gives what is read next.", "dim")]
    return []
