"""What must be said above every page: that the data is past, stale, partial or still coming."""

from poolwatch.console.app.replay import Replay
from poolwatch.console.app.session import Session
from poolwatch.core.words import duration
from poolwatch.widgets.keys import shown
from poolwatch.widgets.text import Cell, local_time, toned

_STEP = 5
_BEHIND = 2


def data_age(session: Session) -> str:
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
    # In steps, so that an idle console has next to nothing to send to the terminal.
    return f"<{_STEP}s" if age < _STEP else duration(age // _STEP * _STEP)


def notices(session: Session, replay: Replay) -> list[Cell]:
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
    if fleet.warnings:
        more = f" ({shown('warnings')} shows all {len(fleet.warnings)})" if fleet.warnings[1:] else ""
        lines.append([("! ", "warn bold"), (fleet.warnings[0], "warn"), (more, "dim")])
    return lines
