"""The four API shapes. `read` gives ([(role, text)], {call id: result}); `say` and `call` give stream events."""

import json
import uuid


def _text(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content or ""


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


class Messages:
    def read(self, body):
        said, results = [("system", _text(body.get("system")))], {}
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if "tool_use_id" in block:
                    results[block["tool_use_id"]] = _text(block.get("content"))
                    said.append(("tool", _text(block.get("content"))))
                elif "text" in block:
                    said.append((message["role"], block["text"]))
        return said, results

    def say(self, text):
        return self._events({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def call(self, call):
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        return self._events(block, {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}, "tool_use")

    def _events(self, block, delta, reason):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": "m", "content": []}
        return [
            {"type": "message_start", "message": message | {"usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class Chat:
    def read(self, body):
        messages = body["messages"]
        said = [(message["role"], _text(message.get("content"))) for message in messages]
        return said, {m["tool_call_id"]: _text(m["content"]) for m in messages if m["role"] == "tool"}

    def say(self, text):
        return self._events({"content": text}, "stop")

    def call(self, call):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        calls = [{"index": 0, "id": call.id, "type": "function", "function": function}]
        return self._events({"tool_calls": calls}, "tool_calls")

    def _events(self, delta, reason):
        chunk = {"id": _new_id("chat"), "object": "chat.completion.chunk", "created": 1, "model": "m"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return [
            chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
            "[DONE]",
        ]


class Responses:
    def read(self, body):
        said, results = [("system", body.get("instructions") or "")], {}
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                results[item["call_id"]] = _text(item["output"])
                said.append(("tool", _text(item["output"])))
            elif "role" in item:
                said.append((item["role"], _text(item.get("content"))))
        return said, results

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        return self._events({"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content})

    def call(self, call):
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)}
        return self._events(item | ({"namespace": call.namespace} if call.namespace else {}))

    def _events(self, item):
        response = {"id": _new_id("resp")}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]


class Contents:
    def read(self, body):
        said, results = [("system", _text(body.get("systemInstruction", {}).get("parts")))], {}
        for content in body["contents"]:
            for part in content["parts"]:
                if result := part.get("functionResponse"):
                    results[result["id"]] = "\n".join(map(str, result["response"].values()))
                    said.append(("tool", results[result["id"]]))
                elif "text" in part:
                    said.append(("assistant" if content["role"] == "model" else "user", part["text"]))
        return said, results

    def say(self, text):
        return self._events({"text": text})

    def call(self, call):
        return self._events({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}})

    def _events(self, part):
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage}]


# Each is known by how its path ends. Gemini's path has the model's name before that.
APIS = {
    "/v1/messages": Messages(),
    "/v1/chat/completions": Chat(),
    "/v1/responses": Responses(),
    ":streamGenerateContent": Contents(),
    ":generateContent": Contents(),
}
