"""The step that every system is given. It does next to nothing, so that only its record costs."""

#: The numbers that it was really called with, in this process.
made = []


def order(number):
    made.append(number)
    return {"id": number, "customer": f"c-{number % 97}", "total": number * 1.25, "items": ["a", "b"]}
