"""A fake service, its integration on a running hub, and the agent that it delivers to."""

from typing import NamedTuple

from tests.support.basics import TIMEOUT, unique, until


class Asked(NamedTuple):
    id: str
    conversation_id: str
    thread: object


class Channel:
    def __init__(self, mesh, service, agent, **settings):
        self.mesh, self.service, self.agent = mesh, service, agent
        made = mesh.integration(service.kind, agent.address, **service.settings | settings)
        self.name, service.hook_url = made["name"], made["url"]
        service.wait_until_heard()

    def hear(self, text):
        """Reads the next delivery, which must hold this text: so an echo or a repeat before it fails the test."""
        entry = self.agent.read_message(id=self.agent.receive().id)
        assert (entry["from"], entry["connector"]) == (self.name, self.service.kind) and text in entry["body"], entry
        return entry

    def ask(self):
        thread = self.service.say(text := unique("question"))
        entry = self.hear(text)
        return Asked(entry["id"], entry["conversation_id"], thread)

    def reply(self, asked, text="on it", **options):
        arguments = {"delivery_id": asked.id, "conversation_id": asked.conversation_id, "message": text}
        return self.agent.chat_reply(**arguments, **options)

    def outcome(self, asked, timeout=2 * TIMEOUT):
        """Replies, if that is still to do, and waits for what becomes of the post."""
        return until(lambda: (post := self.reply(asked)["post"]) != "pending" and post, "the post's outcome", timeout)

    def posts(self, asked):
        return [post.text for post in self.service.posts if post.thread == asked.thread]

    def command(self, action, *arguments):
        return self.mesh.hub.cli("integration", action, self.name, *arguments)
