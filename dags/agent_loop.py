"""
A model calls a tool until it has an answer. It needs the `openai` package, and the Connection `vendor`.

Each completion is a step. After a rate limit the task runs again from its top, and pays for none of
them twice. At ten cents it blocks until a person raises the limit.
"""

import json
from decimal import Decimal

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import Connection, dag, task

from airflow_blocked import Plan, spend, step

USD_PER_TOKEN = Decimal("0.00001")
PRICE_TOOL = {
    "type": "function",
    "function": {
        "name": "price",
        "parameters": {"type": "object", "properties": {"item": {"type": "integer"}}},
    },
}


@step
def complete(messages):
    from openai import OpenAI

    vendor = Connection.get("vendor")
    # The client's own retries would wait in the worker. A block holds none.
    client = OpenAI(
        base_url=f"http://{vendor.host}:{vendor.port}/v1", api_key=vendor.password or "-", max_retries=0
    )
    reply = client.chat.completions.create(model="fake", messages=messages, tools=[PRICE_TOOL])
    spend(usd=reply.usage.total_tokens * USD_PER_TOKEN, tokens=reply.usage.total_tokens)
    return reply.choices[0].message


@step
def price(item):
    return HttpHook("GET", "vendor").run("price", {"item": item}).json()


@dag(doc_md=__doc__)
def agent_loop():
    @task.blockable(needs="vendor")
    def answer(question):
        messages = [{"role": "user", "content": question}]
        while (message := complete(messages)).tool_calls:
            messages.append(message.to_dict())
            for call in message.tool_calls:
                result = price(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
        return message.content

    answer("What do items 1, 2 and 3 cost together?")


Plan(limits={"usd": 0.10}).apply(agent_loop())
