"""The order in which hooks run."""

from airwing.workers import Hook, HookContext
from airwing.workers.hooks.chain import call_chain, model_chain


class Wraps(Hook):
    def __init__(self, name):
        self.name = name

    async def around_model(self, ctx, request, proceed):
        return f"{await proceed(f'{request} {self.name}:{ctx.model}')} /{self.name}"

    async def around_call(self, ctx, call, proceed):
        return f"{await proceed(f'{call} {self.name}')} /{self.name}"


async def echo(given):
    return given


async def test_the_first_hook_is_outermost_and_a_method_is_optional():
    hooks, ctx = [Wraps("a"), Hook(), Wraps("b")], HookContext(model="m")
    assert await model_chain(hooks, ctx, echo)("request") == "request a:m b:m /b /a"
    assert await call_chain(hooks, ctx, echo)("call") == "call a b /b /a"
