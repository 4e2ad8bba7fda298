"""The turn protocol against a plain model of it that forgets nothing."""

from datetime import UTC, datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ditto_runtime import DittoError, digest
from ditto_workflows.conversation import Choice
from ditto_workflows.conversation import _protocol as protocol
from ditto_workflows.conversation._commands import Choose, Send
from ditto_workflows.conversation._protocol import Record, Verdict

NOW = datetime(2027, 1, 1, tzinfo=UTC)
ENDINGS = ["needs_clarification", "awaiting_choice", "completed", "blocked", "cancelled", "superseded"]
OFF = st.sampled_from([0, 0, 0, 0, -1, 1])
TOKENS = st.sampled_from(["right", "right", "right", "wrong", None])


class Protocol(RuleBasedStateMachine):
    @initialize(max_turns=st.sampled_from([6, 1000]), before=st.sampled_from([0, 0, 19, 30]))
    def begin(self, max_turns, before):
        self.record, self.archives, self.received, self.max_turns = Record(), [], [], max_turns
        self.texts, self.turns = {}, []
        self.revision, self.archived, self.ending, self.delivered = 0, 0, None, False
        for number in range(before):
            self.send(number, "a", 0, "right")
            self.finish("completed")

    def attempt(self, command, expected):
        journaled = None
        if protocol.needs_journal(self.record, command) and command.message_id in self.texts:
            journaled = digest(self.texts[command.message_id])
        try:
            after = protocol.apply(
                self.record, command, max_turns=self.max_turns, now=NOW, journaled=journaled
            )
        except DittoError as error:
            assert error.code == expected
            return
        assert expected == ("no-op" if after == self.record else "accepted")
        if expected == "accepted":
            self.record, self.revision, self.ending, self.delivered = after, self.revision + 1, None, False
            self.turns.append(f"{'user' if isinstance(command, Send) else 'choice'}-{self.revision}")
            self.received.append(after.turns[-1])
            assert after.stage == ("received" if isinstance(command, Send) else "ready")

    def reply(self, off, token):
        """Give a reply's fields, and why it is refused, if it is."""
        view = self.record.view
        fields = {
            "revision": self.revision + off,
            "token": view.token if view and token == "right" else token,
        }
        if off:
            return fields, "STALE_REVISION"
        if self.ending in ENDINGS[:2] and not self.delivered:
            return fields, "NOT_DELIVERED"
        return fields, "WRONG_TOKEN" if self.ending in ENDINGS[:2] and token != "right" else None

    @rule(id=st.integers(0, 80), text=st.sampled_from(["a", "b", "长" * 8000]), off=OFF, token=TOKENS)
    def send(self, id, text, off, token):
        fields, expected = self.reply(off, token)
        if f"m{id}" in self.texts:
            expected = "no-op" if self.texts[f"m{id}"] == text else "MESSAGE_CONFLICT"
        elif expected is None and len(self.turns) >= self.max_turns:
            expected = "CONVERSATION_FULL"
        elif expected is None and self.revision - self.archived >= 10:
            expected = "BUSY"
        self.attempt(Send(message_id=f"m{id}", text=text, **fields), expected or "accepted")
        if expected is None:
            self.texts[f"m{id}"] = text

    @rule(choice=st.sampled_from(["brief", "brief", "other"]), off=OFF, token=TOKENS)
    def choose(self, choice, off, token):
        fields, expected = self.reply(off, token)
        expected = expected or ("accepted" if choice == "brief" else "UNKNOWN_CHOICE")
        self.attempt(
            Choose(choice=choice, **fields),
            expected if self.ending == "awaiting_choice" else "NOT_AWAITING_CHOICE",
        )

    @rule(ending=st.sampled_from(ENDINGS), off=OFF)
    def decide(self, ending, off):
        ending, reason = ("cancelled", protocol.SUPERSEDED) if ending == "superseded" else (ending, None)
        verdict = Verdict(
            stage=ending, reason=reason, text="Well?", choices=[Choice(id="brief", label="Brief")]
        )
        self.record = protocol.decide(self.record, "c", self.revision + off, verdict, None)
        if self.revision and not off:
            self.ending = self.ending or ending

    @precondition(lambda self: self.ending and not self.delivered)
    @rule(effects=st.sampled_from(["", "- pay 40"]))
    def report(self, effects):
        before, self.record = self.record.view, protocol.report(self.record, effects)
        view = self.record.view
        assert (view.text, self.record.unreported) == (f"{before.text}\n{effects}".strip(), 0)
        assert view.token == digest(view.model_dump(mode="json", exclude={"token", "delivered"}))

    @rule(off=OFF)
    def deliver(self, off):
        self.record = protocol.deliver(self.record, self.revision + off)
        if self.ending and not off and not self.delivered:
            self.delivered = True
            self.turns.append(f"assistant-{self.revision}")

    @rule(ending=st.sampled_from(ENDINGS), acknowledged=st.sampled_from([True, True, False]))
    def finish(self, ending, acknowledged=True):
        if self.archived < self.revision:
            self.decide(ending, 0)
            self.deliver(0)
            self.record = self.record.but(in_context=len(self.record.turns))
            self.archives.append(Record.model_validate_json(protocol.archive(self.record).model_dump_json()))
            if acknowledged:
                self.record, self.archived = protocol.acknowledge(self.record), self.revision

    @precondition(lambda self: self.archives and self.archives[-1].revision == self.archived)
    @rule()
    def close_and_restore(self):
        if self.archived == self.revision or (self.revision == self.archived + 1 and self.ending is None):
            newest = self.archives[-(self.archives[-1].in_context // 2 + 1) :]
            if len({archive.revision for archive in newest}) < len(newest):
                newest = self.archives  # Memory would have kept one of two equal archives.
            assert protocol.restore(newest, self.received[-10:]) == self.record

    @invariant()
    def agrees_with_the_model(self):
        record = self.record
        assert (record.revision, record.turn_count) == (self.revision, len(self.turns))
        assert [turn.id for turn in record.turns] == self.turns[len(self.turns) - len(record.turns) :]
        assert (record.view and record.view.kind) == self.ending
        assert bool(record.view and record.view.delivered) == self.delivered

    @invariant()
    def loses_no_turn_and_stays_small(self):
        kept = {turn.id for record in (*self.archives, self.record) for turn in record.turns}
        assert kept == set(self.turns)
        archived = [turn for turn in self.record.turns if turn.revision <= self.archived]
        assert len(archived) <= 40 and sum(len(turn.text) for turn in archived) <= 24_000


TestProtocol = Protocol.TestCase
TestProtocol.settings = settings(max_examples=100, stateful_step_count=50)


def test_a_missing_archive_is_an_error():
    machine = Protocol()
    machine.begin(1000, 3)
    with pytest.raises(DittoError, match="Memory lacks"):
        protocol.restore([machine.archives[0], machine.archives[2]], [])
    with pytest.raises(DittoError, match="Memory lacks"):
        protocol.restore([], machine.received[1:])
