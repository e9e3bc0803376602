"""One route for each source that sends to us."""

import asyncio
import time
from contextlib import suppress

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from alertscore.service.api.common import JsonReply, takes
from alertscore.service.errors import StoreError
from alertscore.service.record.intake import Intake, IntakeResult, store
from alertscore.service.runtime.service import Service
from alertscore.service.sources.delivery import Delivery
from alertscore.service.sources.registry import RECEIVERS, Receiver

router = APIRouter(tags=["sources"])

_MAX_BATCH = 32
_FLOOD = 128  # so many alerts in one batch of several deliveries make scoring pause
_ERRORS_SHOWN = 20
_LONGEST_WAIT = 0.004  # seconds, for the senders that were just answered to send again


class WebhookBatcher:
    """Stores the waiting deliveries in one transaction, and answers each after the commit.

    There is one writer anyway. Sharing its commit and its queries is what makes ingest fast.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: list[tuple[Delivery, asyncio.Future[IntakeResult | Exception]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._senders = 1  # how many the next batch waits for: those active during the last
        self._all_are_waiting = asyncio.Event()

    async def take(self, delivery: Delivery) -> IntakeResult:
        """Wait until a delivery is stored, and return what was taken of it."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((delivery, answer))
        if len(self._waiting) >= self._senders:
            self._all_are_waiting.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        result: IntakeResult | Exception = await asyncio.shield(answer)
        if isinstance(result, Exception):
            raise result
        self._service.health.took(delivery.source, result.count, delivery.now)
        return result

    async def _work(self) -> None:
        while self._waiting:
            await self._gather()
            batch = self._waiting[:_MAX_BATCH]
            self._waiting = self._waiting[_MAX_BATCH:]
            results = await run_in_threadpool(self._store, [delivery for delivery, _ in batch])
            taken = sum(result.count for result in results if isinstance(result, IntakeResult))
            if len(batch) > 1 and taken >= _FLOOD:
                self._service.flooded_at = time.monotonic()
            for (_, answer), result in zip(batch, results, strict=True):
                answer.set_result(result)
            self._senders = min(len(batch) + len(self._waiting), _MAX_BATCH)

    async def _gather(self) -> None:
        """Wait briefly for the recent senders, or they would take turns and need two commits."""
        if len(self._waiting) < self._senders:
            self._all_are_waiting.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_are_waiting.wait(), _LONGEST_WAIT)

    def _store(self, deliveries: list[Delivery]) -> list[IntakeResult | Exception]:
        """Store deliveries together, or one by one if any is bad. Each gets its result or error."""
        try:
            intakes: list[tuple[str, Intake]] = [
                (delivery.source, RECEIVERS[delivery.source].receive(delivery))
                for delivery in deliveries
            ]
            service = self._service
            return [*store(service.db, service.config, intakes, deliveries[-1].now)]
        except Exception as error:
            if len(deliveries) == 1 or isinstance(error, StoreError):
                return [error] * len(deliveries)
        # One sender's mistake must not fail the others.
        return [result for delivery in deliveries for result in self._store([delivery])]


def _add(source: str, receiver: Receiver) -> None:
    @router.post(
        receiver.path, name=source, summary=receiver.summary, openapi_extra=takes(receiver.body)
    )
    async def receive(request: Request) -> JsonReply:
        service = request.app.state.service
        query = request.query_params.multi_items()
        delivery = Delivery(
            source, await request.body(), service.config, service.clock(), request.headers, query
        )
        taken: IntakeResult = await request.app.state.batcher.take(delivery)
        mishaps = {"mishaps": taken.mishaps[:_ERRORS_SHOWN]} if taken.mishaps else {}
        return JsonReply({"taken": taken.count, **mishaps})


for _source, _receiver in RECEIVERS.items():
    _add(_source, _receiver)
