"""Cards' readings from the series that dcgm-exporter has put in a store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from sys import intern

from poolwatch.backends.background import off_loop, paced
from poolwatch.backends.metrics import kube_state
from poolwatch.backends.metrics.fields import MOST, PREFIX, Field, holder_in, host_in, small_number
from poolwatch.backends.metrics.finding import measures_cards, names_of
from poolwatch.backends.metrics.meter import Meter, Span, Unwatched
from poolwatch.backends.metrics.store import Labels, Points, Store, all_of, any_of
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.runs import signs
from poolwatch.core.runs.jobs import RunningJob
from poolwatch.core.runs.readings import CardReadings, Grid, Load, Measure
from poolwatch.core.words import printable, shared_start

_CARD = "UUID,GPU_I_ID"
_WHOLE = 'GPU_I_ID=""'
_HOLDER = "exported_namespace,exported_pod,namespace,pod"
_ALL = f"{_CARD},{_HOLDER},gpu,modelName,Hostname,hostname"
_FROM = {
    Measure.UTILISATION: (Field.UTILISATION, "avg_over_time"),
    Measure.PEAK_UTILISATION: (Field.UTILISATION, "max_over_time"),
    Measure.TENSOR: (Field.TENSOR, "avg_over_time"),
    Measure.MEMORY_ACTIVITY: (Field.MEMORY_ACTIVITY, "avg_over_time"),
    Measure.POWER_WATTS: (Field.POWER, "avg_over_time"),
    Measure.CLOCK_MHZ: (Field.CLOCK, "avg_over_time"),
    Measure.PEAK_MEMORY_BYTES: (Field.USED, "max_over_time"),
    Measure.TEMPERATURE: (Field.TEMPERATURE, "avg_over_time"),
    Measure.THROTTLED: (Field.THROTTLED_TIME, "increase"),
    Measure.LINK_ERRORS: (Field.LINK_ERRORS, "increase"),
}
_SHARES = (Measure.UTILISATION, Measure.PEAK_UTILISATION)
_IN_PERCENT = PREFIX + "DEV_GPU_UTIL"
# The first group of a UUID tells cards apart, and a proxy limits the length of a URL.
_UUID_START, _MOST_UUIDS = 12, 256
_HOUR, _BLOCK = 3600, 300
_Key = tuple[str, str, str, str]


def _key(labels: Labels) -> _Key:
    return labels.get("UUID", ""), labels.get("GPU_I_ID", ""), *(holder_in(labels) or ("", ""))


@lru_cache(maxsize=8192)
def _shared(value: float) -> float:
    """Once rounded, a whole fleet's readings are few enough to share."""
    return value


class PrometheusMeter(Meter):
    def __init__(self, store: Store) -> None:
        self.name, self.store, self.measures_cards = store.name, store, measures_cards(store)
        # Some sites give 0 to 1 under the name that means percent. By host, whether it has been seen to.
        self._rescaled: dict[str, bool] = {}

    async def unwatched(self, fleet: Fleet, span: Span, labels: Sequence[str], whole: float) -> Unwatched:
        return await kube_state.unwatched(self.store, fleet, span, labels, whole)

    async def read(
        self, jobs: Sequence[RunningJob] | None, measures: Sequence[Measure], grid: Grid
    ) -> list[CardReadings]:
        if jobs is None:
            return await self._read([()], measures, grid, lean=True)
        starts = any_of((shared_start([rank.pod or "" for rank in job.ranks]) for job in jobs), ".*")
        spaces = any_of(job.namespace for job in jobs)
        pods = [(f"{kind}pod=~{starts}", f"{kind}namespace=~{spaces}") for kind in ("exported_", "")]
        found = await self._read(pods, measures, grid)
        named = {(card.namespace, card.pod) for card in found}
        rest = [gpu for job in jobs for p in job.ranks if (p.namespace, p.pod) not in named for gpu in p.gpus]
        uuids = any_of((gpu[:_UUID_START] for gpu in rest[:_MOST_UUIDS]), ".*")
        return found + (await self._read([(f"UUID=~{uuids}",)], measures, grid) if rest else [])

    async def _read(
        self, choices: Sequence[Sequence[str]], measures: Sequence[Measure], grid: Grid, lean: bool = False
    ) -> list[CardReadings]:
        """`lean` is for a whole fleet: only utilisation has all its labels, and few replies are held at a time."""

        async def ask(measure: Measure, field: Field, name: str, factor: float) -> _Answer:
            # Under MIG the plain gauge is missing or stuck at 0, and the engine's stands for it.
            whole = [_WHOLE] * (field is Field.UTILISATION)
            whole += ['GPU_I_ID!=""'] * bool(field is Field.ENGINE and names_of(self.store, Field.UTILISATION))
            selectors = (self.store.select(name, *choice, *whole) for choice in choices)
            ranges = " or ".join(f"{_FROM[measure][1]}({each}[{grid.step}s])" for each in selectors)
            by = _CARD if lean and measure is not Measure.UTILISATION else _ALL
            return measure, field, name, factor, await self.store.unread(f"max by ({by}) ({ranges})", grid)

        cards: dict[_Key, CardReadings] = {}
        for batch in [_SHARES, *([each] for each in measures if each not in _SHARES)] if lean else [measures]:
            asked = (
                ask(measure, field, *named)
                for measure in batch
                for field in (_FROM[measure][0], *[Field.ENGINE] * (measure in _SHARES))
                for named in names_of(self.store, field)
            )
            await off_loop(self._add, cards, await all_of(asked), grid, lean)
        return [*cards.values()]

    def _add(self, cards: dict[_Key, CardReadings], answers: Sequence["_Answer"], grid: Grid, lean: bool) -> None:
        labelled = (found for measure, *_, found in answers if measure is Measure.UTILISATION or not lean)
        for series in (each for found in labelled for each in found if "gpu" in each.metric or not lean):
            if (key := _key(series.metric)) not in cards:
                cards[key] = _card(key, series.metric)
        by_gpu: defaultdict[tuple[str, str], list[CardReadings]] = defaultdict(list)
        for key, card in paced(cards.items()) if lean else ():
            by_gpu[key[:2]].append(card)

        def owners(series: Points) -> Sequence[CardReadings]:
            key = _key(series.metric)
            return [cards[key]] if "gpu" in series.metric or not lean else by_gpu.get(key[:2], ())

        for measure, _, name, _, found in answers:
            for series in found if name == _IN_PERCENT and measure is Measure.PEAK_UTILISATION else ():
                self._learn_scale(owners(series), series)
        whole_site = self._is_rescaled
        for measure, field, name, factor, found in answers:
            most, unit = MOST.get(field, 1e300), 100 if measure in _SHARES else 1
            for series in found:
                for card in owners(series):
                    own = 100 if name == _IN_PERCENT and self._rescaled.get(card.host, whole_site) else factor
                    values = card.series.setdefault(measure, [None] * grid.size)
                    for at, value in series.values:
                        point = grid.size - 1 - round((int(grid.end) - at) / grid.step)
                        if 0 <= value * own <= most and 0 <= point < grid.size:
                            reading = max(values[point] or 0, value * own / unit)
                            values[point] = _shared(round(reading, 3 if reading < 10 else 0)) if lean else reading
        for card in paced(cards.values()):
            _drop_spoilt_means(card)

    def _learn_scale(self, cards: Sequence[CardReadings], peaks: Points) -> None:
        """DCGM's percent is a whole number."""
        for card in cards:
            if any(value > 1 for _, value in peaks.values):
                self._rescaled[card.host] = False
            elif any(0 < value < 1 for _, value in peaks.values):
                self._rescaled.setdefault(card.host, True)

    @property
    def _is_rescaled(self) -> bool:
        return bool(self._rescaled) and all(self._rescaled.values())

    def _either(self, field: Field, function: str, seconds: int) -> str:
        """Under all its names, in our unit."""
        terms = (
            f"{function}({self.store.select(name, _WHOLE)}[{seconds}s])"
            + (f" * {factor}" if (factor := 100 if name == _IN_PERCENT and self._is_rescaled else usual) != 1 else "")
            for name, usual in names_of(self.store, field)
        )
        return f"({either})" if (either := " or ".join(terms)) else ""

    async def loads(self, since: float, until: float) -> list[Load]:
        hours = -int((since - until) // _HOUR)
        grid, by = Grid(since + hours * _HOUR, _HOUR, hours), f"max by ({_CARD},{_HOLDER})"
        if not (cards := [card for card in await self._read([()], _SHARES, grid) if not card.sliced]):
            return []
        if not (peak := self._either(Field.UTILISATION, "max_over_time", _BLOCK)):
            return []
        hourly = f"[{_HOUR - 1}s:{_BLOCK}s]"
        # One pass counts both: a thousand for each block that has a reading, and one more if it was idle.
        blocks = f"{by} (sum_over_time((({peak} < bool {100 * signs.BUSY}) + 1000){hourly}))"
        counted, stalls = await all_of((self.store.unread(blocks, grid), self._stalls(grid)))
        tallies = await off_loop(_by_hour, counted)
        spoilt = any(
            card.at(Measure.UTILISATION, point) is None and ((card.gpu, "", card.namespace, card.pod), hour) in tallies
            for card in cards
            for point, hour in enumerate(range(int(since), int(grid.end), _HOUR))
        )
        sound = f"{by} (avg_over_time(({self._either(Field.UTILISATION, 'last_over_time', 150)} <= 100)[1h:1m]))"
        means = _by_hour(await self.store.over(sound, grid)) if spoilt else {}
        return await off_loop(lambda: [*self._loads(cards, grid, tallies, means, stalls)])

    async def _stalls(self, grid: Grid) -> list[Points] | None:
        """The power of each card, wherever it has read busy for ten minutes with no other sign of work."""
        span = signs.HUNG_AFTER
        if not (power := self._either(Field.POWER, "max_over_time", span)):
            return None
        query = f"({power} < {signs.MOST_QUIET_WATTS})"
        query += f" and on (UUID) ({self._either(Field.UTILISATION, 'min_over_time', span)} >= {100 * signs.SPINS})"
        for field, floor in ((Field.TENSOR, signs.NO_TENSOR), (Field.MEMORY_ACTIVITY, signs.NO_TRAFFIC)):
            if gauge := self._either(field, "max_over_time", span):
                query += f" unless on (UUID) ({gauge} > {floor})"
        steps = Grid(grid.end, _BLOCK, grid.size * _HOUR // _BLOCK)
        return await self.store.over(f"max by ({_CARD},{_HOLDER}) ({query})", steps)

    def _loads(
        self,
        cards: Iterable[CardReadings],
        grid: Grid,
        tallies: dict[tuple[_Key, int], float],
        means: dict[tuple[_Key, int], float],
        stalls: list[Points] | None,
    ) -> Iterable[Load]:
        watts: defaultdict[_Key, list[tuple[float, float]]] = defaultdict(list)
        for series in stalls or ():
            watts[_key(series.metric)] += series.values
        for card in paced(cards):
            key, quiet = (card.gpu, "", card.namespace, card.pod), signs.quiet_watts(card.model)
            still = {end - back for end, power in watts[key] if power <= (quiet or 0) for back in (_BLOCK, 2 * _BLOCK)}
            for point in range(grid.size):
                hour = int(grid.start_of(point))
                mean = card.at(Measure.UTILISATION, point)
                mean = means[key, hour] / 100 if mean is None and (key, hour) in means else mean
                measured, idle = (_BLOCK * count for count in divmod(tallies.get((key, hour), 0), 1000))
                if measured and mean is not None:
                    hung = _BLOCK * sum(hour <= at < hour + _HOUR for at in still)
                    known = quiet and stalls is not None
                    yield Load(hour, *key[2:], card.gpu, measured, mean * measured, idle, hung if known else None)


_Answer = tuple[Measure, Field, str, float, Iterable[Points]]


def _by_hour(found: Iterable[Points]) -> dict[tuple[_Key, int], float]:
    """An exporter that restarts gives one card two series."""
    merged: dict[tuple[_Key, int], float] = {}
    for series in found:
        key = _key(series.metric)
        for end, value in series.values:
            merged[key, int(end) - _HOUR] = max(value, merged.get((key, int(end) - _HOUR), 0))
    return merged


def _card(key: _Key, labels: Labels) -> CardReadings:
    uuid, instance, namespace, pod = key
    index, model = small_number(instance or labels.get("gpu", "")), printable(labels.get("modelName", ""))
    return CardReadings(
        gpu=uuid,
        namespace=intern(namespace),
        pod=pod,
        host=intern(host_in(labels)),
        index=index,
        model=intern(model),
        sliced=bool(instance),
    )


def _drop_spoilt_means(card: CardReadings) -> None:
    """Some drivers give thousands of percent now and then, and a mean that has one of those is wrong too."""
    means, peaks = (card.series.get(measure) for measure in _SHARES)
    for point, peak in enumerate(peaks if means and peaks else ()):
        if means and peak is None:
            means[point] = None
