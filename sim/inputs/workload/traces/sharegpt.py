"""Read conversations in the ShareGPT format, which has text but no times or token counts."""

from collections.abc import Collection, Iterable

from sim.inputs.files.records import Record, Records
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.traces.api_log import ApiLogReader
from sim.inputs.workload.traces.chat_text import ASSISTANT
from sim.inputs.workload.traces.reader import Row
from sim.inputs.workload.traces.text_log import TextLogReader
from sim.inputs.workload.traces.usage import TokenUsage


class ShareGptReader(TextLogReader):
    """Each record is one conversation, and each assistant message in it becomes a request."""

    expected_fields = "conversations"

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self._conversation_count = 0

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        if "conversations" in names:
            return True
        # A call to OpenAI's Responses API may have a `conversation` field too.
        return "conversation" in names and not ApiLogReader.recognizes(names, spec)

    def rows(self, record: Record) -> Iterable[Row]:
        self._conversation_count += 1
        session = str(self._conversation_count)
        messages = self.read_messages(record.get("conversations", record.get("conversation")))

        history = b""
        for message in messages:
            prompt = history + self.encoder.role_marker(message.role)
            # A greeting that opens the conversation answers no prompt, and so is not a request.
            if message.role == ASSISTANT and history and message.tokens:
                yield self.make_row(
                    time=None,
                    prompt=prompt,
                    answer=message.tokens,
                    usage=TokenUsage(),
                    session=session,
                )
            history = prompt + message.tokens
