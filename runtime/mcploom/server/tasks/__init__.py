"""The Tasks extension: tool calls that go on after their response, and are stored."""
