"""Triggers and operators such as users write. The triggerer imports them from here."""

import asyncio
from urllib.error import HTTPError
from urllib.request import urlopen

from airflow.sdk import BaseOperator
from airflow.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent
from outside import call


class UrlTrigger(BaseTrigger):
    """Fires when a URL answers 200."""

    def __init__(self, url, manner="polite"):
        super().__init__()
        self.url, self.manner = url, manner

    def serialize(self):
        return "custom.UrlTrigger", {"url": self.url, "manner": self.manner}

    def is_up(self):
        try:
            return urlopen(self.url, timeout=600).close() is None
        except HTTPError:
            return False

    async def run(self):
        if self.manner == "raises":
            raise RuntimeError("the probe is broken")
        if self.manner == "hangs":
            await asyncio.Future()
        while not (self.is_up() if self.manner == "hogs" else await asyncio.to_thread(self.is_up)):
            await asyncio.sleep(1)
        yield TaskSuccessEvent() if self.manner == "ends_task" else TriggerEvent({"status": "success"})


class SubmitJob(BaseOperator):
    def execute(self, context):
        job = call("/submit", "POST")
        trigger = UrlTrigger(context["dag_run"].conf["url"] + "/status")
        self.defer(trigger=trigger, method_name="collect", kwargs={"job": job})

    def collect(self, context, event, job=None):
        return [event["status"], call("/result", job=job)]
