"""The step that every system is given. It does next to nothing, so that only its record costs."""

#: The numbers that it was really called with, in this process.
made = []


def order(number):
    made.append(number)
    return {"id": number, "customer": f"c-{number % 97}", "total": number * 1.25, "items": ["a", "b"]}


#: 100 KB as JSON, shaped like a conversation with a model.
DOCUMENT = [{"role": "user", "turn": turn, "content": "word " * 40, "tags": ["a"]} for turn in range(385)]


def review(number, document):
    made.append(number)
    return len(document)
