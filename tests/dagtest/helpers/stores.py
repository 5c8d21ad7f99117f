"""State stores such as administrators write."""

import json

from airflow.state.metastore import MetastoreBackend

from airflow_blocked.provider.backend import LedgerCommands


class OwnStore(MetastoreBackend):
    pass


class MixedStore(LedgerCommands, OwnStore):
    pass


class WorkerStore(MetastoreBackend):
    """Sends the server a reference, from which it could not read a command."""

    def serialize_task_state_store_to_ref(self, *, value, key, scope):
        return json.dumps(value).encode().hex()

    def deserialize_task_state_store_from_ref(self, stored):
        return json.loads(bytes.fromhex(stored))
