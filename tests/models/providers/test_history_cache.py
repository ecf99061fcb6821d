"""A request that reuses the encoded history is, byte for byte, the request that does not."""

import copy
import pickle
import random
import re
from dataclasses import replace

import pytest

from airwing.models import resolve_model
from airwing.models.http.codec import Encoded, encode_request
from airwing.models.http.endpoint import Endpoint
from airwing.models.providers.anthropic_messages import MessagesModel
from airwing.models.providers.chat_completions import ChatModel
from airwing.models.providers.profiles import Profile
from airwing.models.providers.responses import ResponsesModel
from airwing.records import AssistantMessage, ModelError, ModelRequest, ToolCall, ToolMessage, UserMessage
from airwing.records.messages import Messages
from airwing.workers import Agent
from support.hooks import hook
from support.model_server import Call, HttpError, Reply

PROFILES = [
    Profile(),
    Profile(cache_marks=True, signed_calls=True),
    Profile(system_role=False, user_after_tool=False, call_ids=re.compile(r"[a-zA-Z0-9]{9}"), reasoning="required"),
]
TEXTS = ["", " ", "Plain.", 'A "quote", a \\ and\n a line', "五 🦊", "half \ud83e a pair"]


def random_step(rng, number):
    if rng.random() < 0.2:
        return [rng.choice([UserMessage, AssistantMessage])(rng.choice(TEXTS))]
    calls = [
        ToolCall("look", {"n": n}, f"c{number:05d}{n:03d}", rng.choice(["", "same", f"call_{number}_{n}"]))
        for n in range(rng.randint(1, 3))
    ]
    results = [ToolMessage(rng.choice(TEXTS), call.id, call.name, rng.random() < 0.2) for call in calls]
    return [AssistantMessage(rng.choice(TEXTS), tuple(calls)), *results]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", [ChatModel, ResponsesModel, MessagesModel])
def test_a_growing_history_is_sent_as_if_it_were_encoded_whole(kind, seed):
    rng, model = random.Random(seed), kind("lab", "test", Endpoint("http://127.0.0.1", {}), 1)
    latest, earlier, reused = Messages([UserMessage("Go.")]), [], 0
    profile = rng.choice(PROFILES)
    for number in range(40):
        earlier.append(latest := Messages([*latest, *random_step(rng, number)], latest.cache))
        profile = rng.choice(PROFILES) if rng.random() < 0.1 else profile
        for messages in rng.sample([latest, latest, rng.choice(earlier)], rng.randint(0, 3)):
            request = ModelRequest(instructions=rng.choice(["", "Be brief."]), messages=messages)
            body = model.body(request, {}, profile)
            assert encode_request(body) == encode_request(
                model.body(replace(request, messages=tuple(messages)), {}, profile)
            )
            reused += any(isinstance(item, Encoded) for item in body.get("messages") or body["input"])
    assert reused > 20


def test_a_hook_can_copy_and_pickle_a_request_that_has_been_sent():
    rng, model = random.Random(0), ChatModel("lab", "test", Endpoint("http://127.0.0.1", {}), 1)
    items = [UserMessage("Go."), *(item for number in range(9) for item in random_step(rng, number))]
    encode_request(model.body(request := ModelRequest(instructions="", messages=Messages(items)), {}))
    assert copy.deepcopy(request) == pickle.loads(pickle.dumps(request)) == replace(request, messages=tuple(items))


async def test_a_refusal_that_no_other_form_cures_is_not_sent_again(server):
    rng, model = random.Random(0), resolve_model("openai-chat:m")
    items = [UserMessage("Go."), *(item for number in range(9) for item in random_step(rng, number))]
    server.reply = [HttpError(400, "Conversation roles must alternate")] * 9
    with pytest.raises(ModelError, match="must alternate"):
        await model.reply(ModelRequest(instructions="", messages=Messages(items)), lambda text: None)
    bodies = [request.body for request in server.requests]
    assert bodies and all(bodies.count(body) == 1 for body in bodies)


def test_a_hooks_change_in_place_to_an_old_call_is_sent(server):
    def look(n: int):
        """Look."""
        return n

    async def scrub(ctx, request, proceed):
        if len(request.messages) > 12:
            request.messages[3].calls[0].arguments["n"] = "scrubbed"
        return await proceed(request)

    server.reply = [*(Reply(calls=[Call("look", {"n": n})]) for n in range(7)), "ok"]
    Agent("a", model="openai-chat:m", tools=[look], hooks=[hook(around_model=scrub)]).run("Go.")
    assert ["scrubbed" in str(request.body) for request in server.requests] == [False] * 6 + [True] * 2
