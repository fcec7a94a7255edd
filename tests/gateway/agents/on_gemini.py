from google import genai
from shop import STREAM, SYSTEM, TOOLS

client = genai.Client()


def answer(text):
    config = {"system_instruction": SYSTEM, "tools": list(TOOLS.values())}
    chat = client.chats.create(model="gemini-x", config=config)
    replies = chat.send_message_stream(text) if STREAM else [chat.send_message(text)]
    return "".join(part.text or "" for reply in replies for part in reply.parts or ())
