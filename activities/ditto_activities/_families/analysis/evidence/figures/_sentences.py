"""Splits prose into sentences and clauses, and tells which rows and which direction a figure goes with."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ditto_activities._families._number_words import spelled_numbers

from . import _words as words
from ._cells import Cell, Cells, Column
from ._mentions import Mention, in_time
from ._quantities import Quantity
from ._stems import stems
from ._units import TIMES

_ROW, _FIGURE = "\x01", "\x02"
_FILLERS = TIMES | stems(
    "total average all there about roughly bring brought made earned saw "
    "came reached ranged varied from between daily weekly monthly yearly annual table data"
)
"""Words that cannot be another name for a row."""
_CLAUSE_REACH = 400
"""How far back a word can govern a figure. It keeps the cost of a very long sentence linear."""


@dataclass
class Scope:
    """The mentions that say which row is meant. Those `admitted` are possible too, and rule nothing out."""

    named: list[Mention] = field(default_factory=list)
    admitted: list[Mention] = field(default_factory=list)

    def against(self, cell: Cell) -> Mention | None:
        """Give a mention of another row, if none of that kind is of the cell's."""
        for dimension in cell.labels:
            rivals = [mention for mention in self.named if dimension in mention.labels]
            if (
                rivals
                and not any(each.covers(cell) for each in rivals)
                and not any(dimension in each.labels and each.covers(cell) for each in self.admitted)
            ):
                return rivals[0]
        return None

    def picks(self, cell: Cell) -> bool:
        return any(mention.covers(cell) for mention in self.named) and not self.against(cell)

    def picked(self, cells: Cells) -> list[Cell]:
        covered = cells.ordered(cell for mention in self.named for cell in mention.cells(cells))
        return [cell for cell in covered if not self.against(cell)]

    def concerns(self, cell: Cell) -> bool:
        """Tell whether any row of the cell's table is named."""
        return any(dimension in cell.labels for mention in self.named for dimension in mention.labels)


@dataclass(eq=False)
class Sentence:
    """Positions are those of the whole text. In `shape`, each mention and figure is a run of one control character."""

    written: str
    shape: str
    start: int
    end: int
    mentions: list[Mention]
    figures: list[Quantity]
    _cells: Cells

    def __post_init__(self) -> None:
        shape, start, end, mentions = self.shape, self.start, self.end, self.mentions
        self.inherited: list[Mention] = []
        """The subject of the sentence before, if this one begins with a pronoun."""
        self.bound: dict[Quantity, Sequence[Cell]] = {}
        """The cells behind each figure that is bound so far."""
        self._group_mentions()
        lists = [(a.end, b.start) for a, b in pairwise(mentions) if a.group == b.group]
        cuts = (match.start() for match in words.CLAUSE_START.finditer(shape, start, end))
        # "Canada ($303.96)" is one clause, as is "between 5 and 9".
        joined = [match.span() for match in words.NO_CUT.finditer(shape, start, end)]
        self._cuts = [start, *(at for at in cuts if not any(a <= at < b for a, b in [*lists, *joined])), end]

    def _group_mentions(self) -> None:
        for number, mention in enumerate(self.mentions):
            mention.group = mention.start
            is_base = words.BASE_OF_MULTIPLE.match(self.shape, mention.end)
            mention.is_reference = bool(is_base or words.REFERENCE.search(self.before(mention.start, 40)))
            if self.before(mention.start, 3).lower() == "on " and not words.TREND.search(self.text):
                mention.is_reference = False
            last = self.mentions[number - 1]
            if not number or not (shared := last.labels.keys() & mention.labels.keys()):
                continue
            gap = self.shape[last.end : mention.start]
            is_range = words.RANGE_GAP.fullmatch(gap) or self.before(last.start, 8).lower() == "between "
            if is_range and shared & self._cells.times and len(gap) < 12:
                for dimension in shared:
                    ends = sorted(map(in_time, last.labels[dimension] | mention.labels[dimension]))
                    inside = (label for key, label in self._cells.labels if key == dimension)
                    mention.between[dimension] = {x for x in inside if ends[0] <= in_time(x) <= ends[-1]}
            elif not words.LIST_GAP.fullmatch(gap) or (last.is_reference and gap.startswith(",")):
                continue
            mention.group, mention.is_reference = last.group, last.is_reference

    @property
    def text(self) -> str:
        return self.shape[self.start : self.end]

    def before(self, at: int, length: int = _CLAUSE_REACH) -> str:
        return self.shape[max(self.start, at - length) : at]

    def clause_at(self, at: int) -> tuple[int, int]:
        index = min(bisect_right(self._cuts, max(at, self.start)), len(self._cuts) - 1)
        return self._cuts[index - 1], self._cuts[index]

    def clause(self, at: int) -> str:
        return self.shape[slice(*self.clause_at(at))]

    def said_before(self, at: int) -> str:
        """Give the last few characters as they were written."""
        return self.written[: at - self.start][-12:]

    def denies(self, at: int) -> bool:
        return bool(words.NEGATION.search(words.NEGATION_ENDS.split(self.before(at, 50))[-1]))

    def own(self, at: int) -> list[Mention]:
        """Give the mentions in the clause at a position."""
        low, high = self.clause_at(at)
        return [mention for mention in self.mentions if low <= mention.start < high]

    def names_something_else(self, at: int) -> bool:
        """Tell whether a clause has a subject that is no label of the result, such as "the rest" or "Europe"."""
        nouns = words.PROPER_NOUN.findall(self.clause(at))
        return bool(words.OTHER_SUBJECT.search(self.clause(at))) or any(
            stems(noun) - self._cells.words for noun in nouns
        )

    def may_select_rows(self, cell: Cell) -> bool:
        """Tell whether it may mean some rows by other words than their labels, as "smokers" means `yes`."""
        if words.SUPERLATIVE.search(self.text) or words.OTHER_SUBJECT.search(self.text):
            return True
        if stems(" ".join(words.OVERALL.findall(self.text))) & stems(" ".join(cell.labels)):
            return False  # "Across all countries".
        if words.CHINESE.search(self.text):  # Its words cannot be told apart, but labels need no translating.
            labels = (label for key, label in cell.labels.items() if key not in self._cells.times)
            return not all(map(words.CHINESE.search, labels)) or bool(words.TOP.search(self.written))
        return bool(stems(words.OVERALL.sub("", self.text)) - self._cells.words - _FILLERS)

    def scope(self, at: int, figure: Quantity | None = None) -> Scope:
        """Give the rows that the clause at a position is about: those that it names, or else the nearest subject."""
        low, high = self.clause_at(at)
        own = self.own(at)
        if figure and (paired := self._respective(figure) or self._opposed(figure)):
            own = [paired, *(mention for mention in own if mention.group != paired.group)]
        if not own:  # As in "$523.06, in Canada" and "With $523.06, Canada leads".
            following = self.clause_at(high)
            opens = words.OPENING.fullmatch(self.shape, self.start, high) and figure and not self.inherited
            if opens or words.ROW_ALONE.fullmatch(self.shape, high, following[1]):
                own = [
                    each
                    for each in self.mentions
                    if high <= each.start < following[1] and not each.is_reference
                ]
        scope, settled = Scope(), set[str]()
        for mention in own:
            is_time = bool(mention.labels.keys() & self._cells.times)
            trails = mention.is_reference and (is_time or figure is None) and not self._holds(mention, figure)
            (scope.named if mention.is_firm and not trails else scope.admitted).append(mention)
            if not mention.is_reference or self._holds(mention, figure) or self._has_figure_before(low):
                settled |= set() if trails else mention.labels.keys()
        carried = not self.names_something_else(at)
        earlier = [each for each in [*self.inherited, *self.mentions] if each.start < low and each not in own]
        for mention in reversed(earlier):
            if not mention.labels.keys() - settled:
                continue
            group = [each for each in earlier if each.group == mention.group]
            is_past = (
                figure
                and mention.labels.keys() & self._cells.times
                and words.FROM.search(self.before(at, 30))
            )
            taken = figure is not None and not own and self._has_own_figure(group, figure)
            rules = carried and mention.is_firm and not (mention.is_reference or is_past or taken)
            (scope.named if rules else scope.admitted).extend(group)
            if not mention.is_reference:
                settled |= mention.labels.keys()
        return scope

    def _holds(self, mention: Mention, figure: Quantity | None) -> bool:
        """Tell whether the figure is the mention's own, as in "than Canada's 5" or "than 2023 (5)"."""
        return figure is not None and bool(words.POSSESSIVE.fullmatch(self.shape[mention.end : figure.start]))

    def _has_figure_before(self, at: int) -> bool:
        return any(figure.end <= at for figure in self.figures)

    def _has_own_figure(self, group: list[Mention], figure: Quantity) -> bool:
        """Tell whether the figure is set against the subject's own, as in "Rock had 7, against 5"."""
        is_listed = words.CONTRAST_GOES_ON.search(self.before(figure.start, 40))
        return bool(is_listed or words.CONTRAST.match(self.clause(figure.start))) and any(
            (other.currency, other.is_percent) == (figure.currency, figure.is_percent)
            and any(mention.covers(cell) for mention in group for cell in cells)
            for other, cells in self.bound.items()
        )

    def _respective(self, figure: Quantity) -> Mention | None:
        """Pair a list of figures with a list of rows, as in "A and B made 5 and 3"."""
        lists: list[list[Quantity]] = []
        for each in self.figures:
            gap = self.shape[lists[-1][-1].end : each.start] if lists else ""
            if words.LIST_GAP.fullmatch(words.COUNTER.sub("", gap)):
                lists[-1].append(each)
            else:
                lists.append([each])
        figures = next(found for found in lists if figure in found)
        if len(figures) == 1 or self.before(figures[0].start, 8).lower() == "between ":
            return None
        for mention in sorted(self.mentions, key=lambda each: abs(each.start - figure.start)):
            group = [each for each in self.mentions if each.group == mention.group]
            if len(group) == len(figures) and not group[-1].between:
                return group[figures.index(figure)]
        return None

    def _opposed(self, figure: Quantity) -> Mention | None:
        """Pair two figures with the two rows before them, as in "A sold less than B (3 vs 5)"."""
        for pair in pairwise(self.figures):
            if figure in pair and words.PAIR_GAP.fullmatch(self.shape, pair[0].end, pair[1].start):
                before = [each for each in self.mentions if each.is_firm and each.end <= pair[0].start]
                rows = [each for each in before if each.labels.keys() & before[-1].labels.keys()]
                if len(rows) == 2 and not self.own(pair[1].start):
                    return sorted(rows, key=lambda each: each.is_reference)[pair.index(figure)]
        return None

    def top(self, column: Column) -> list[Cell]:
        """Give the cells of "the top three", or none if it has no such words."""
        if not (top := words.TOP.search(self.written)):
            return []
        count = int(top[1]) if top[1].isdigit() else int(next(spelled_numbers(top[1]), (0, 0, 0))[2])
        return sorted(column.cells, key=lambda cell: -cell.value)[:count]

    def direction(
        self, figure: Quantity, pattern: re.Pattern[str] = words.DIRECTION, *, near: bool = True
    ) -> int:
        """Give the way that the words about a figure point. Unless `near`, any earlier word of the sentence counts."""
        high = self.clause_at(figure.start)[1]
        for gap in re.finditer(r"[ 的]|^", self.shape[figure.end : figure.end + 24]):
            if self.shape.count(" ", figure.end, figure.end + gap.end()) > 2:
                break
            found = pattern.match(self.shape, figure.end + gap.end(), self.end)
            if found and found.start() <= high and _FIGURE not in self.shape[figure.end : found.start()]:
                return words.sign_of(found)
        low = self.clause_at(figure.start)[0] if near else self.start
        earlier = list(pattern.finditer(self.shape, max(low, figure.start - _CLAUSE_REACH), figure.start))
        return words.sign_of(earlier[-1] if earlier else None)

    def compared(self, figure: Quantity) -> int:
        """Give the way of "5 fewer", or of 甲比乙多5, whose word for it stands alone."""
        if found := words.THAN_ROW.search(self.before(figure.start, 60)):
            return words.sign_of(words.COMPARED.match(found[1]))
        return self.direction(figure, words.COMPARATIVE)

    def noun(self, figure: Quantity) -> frozenset[str]:
        """Give the words that say what a figure measures, as in "91 invoices" and "revenue is 91"."""
        if words.DENOMINATOR.search(self.before(figure.start, 16)):
            return frozenset()
        low, high = self.clause_at(figure.start)
        after = words.NOUN_AFTER.match(self.shape, figure.end, high)
        if after and after[1].isascii():
            return stems(after[1])
        before = words.NOUN_BEFORE.search(self.shape, max(low, figure.start - 80), figure.start)
        return stems(" ".join(found[found.lastindex or 0] for found in (before, after) if found))


def sentences(
    text: str, mentions: list[Mention], figures: list[Quantity], cells: Cells
) -> Iterator[Sentence]:
    shape = list(text.replace(_ROW, " ").replace(_FIGURE, " "))
    for spans, mark in ((mentions, _ROW), (figures, _FIGURE)):
        for span in spans:
            if getattr(span, "is_firm", True):
                shape[span.start : span.end] = mark * (span.end - span.start)
    shaped, last = "".join(shape), None
    for start, end in pairwise(
        [0, *(match.end() for match in words.SENTENCE_END.finditer(shaped)), len(shaped)]
    ):
        if not shaped[start:end].strip():
            continue
        own = [mention for mention in mentions if start <= mention.start < end]
        inside = [each for each in figures if start <= each.start < end]
        sentence = Sentence(text[start:end], shaped, start, end, own, inside, cells)
        if last and words.PRONOUN.match(shaped, start):
            subjects = [each for each in [*last.inherited, *last.mentions] if not each.is_reference]
            sentence.inherited = subjects if len({each.group for each in subjects}) == 1 else []
        yield sentence
        last = sentence
