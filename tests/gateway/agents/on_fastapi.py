"""With TRACED, it passes `traceparent` on, as any server with OpenTelemetry's instruments does."""

import os

import on_openai
from fastapi import FastAPI

app = FastAPI()

if os.environ.get("TRACED"):
    from opentelemetry import propagate, trace
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())
    FastAPIInstrumentor.instrument_app(app)
    on_openai.client._client.event_hooks["request"].append(
        lambda sent: propagate.inject(sent.headers)
    )


@app.post("/")
def answer(body: dict):
    return {"output": on_openai.answer(body["input"])}
