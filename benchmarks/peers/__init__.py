"""Other systems' loops of steps. Each has ``on(url)``, and a ``record`` and ``replay`` that give seconds."""

import os

# Neither reports to its maker unless the environment names an account or a collector.
for _name in [name for name in os.environ if name.startswith(("DBOS", "LANGCHAIN", "LANGSMITH", "OTEL"))]:
    del os.environ[_name]
os.environ["LANGSMITH_TRACING"] = "false"
