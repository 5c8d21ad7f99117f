"""The trigger of a hand-written deferral. It asks as often as our probe does."""

import asyncio

from airflow.triggers.base import BaseTrigger, TriggerEvent


class Healthy(BaseTrigger):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def serialize(self):
        return "polling.Healthy", {"url": self.url}

    async def run(self):
        import aiohttp

        async with aiohttp.ClientSession() as session:
            while True:
                async with session.get(self.url) as response:
                    if response.ok:
                        break
                await asyncio.sleep(10)
        yield TriggerEvent(True)
