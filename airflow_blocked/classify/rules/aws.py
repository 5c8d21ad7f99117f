"""botocore. AWS answers 400 to nearly everything, so its error code comes first."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import dig
from airflow_blocked.classify.meanings import Finding, Rules, wrapped
from airflow_blocked.classify.status import (
    by_status,
)

_THROTTLING = (
    "BandwidthLimitExceeded",
    "EC2ThrottledException",
    "LimitExceededException",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
)
_DENIALS = (
    "AccessDenied",
    "AccessDeniedException",
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "NotAuthorizedException",
    "ServiceQuotaExceededException",
    "UnauthorizedOperation",
    "UnrecognizedClientException",
)
_CODES = {
    **dict.fromkeys(_THROTTLING, meanings.THROTTLED),
    **dict.fromkeys(_DENIALS, meanings.DENIED),
    "InsufficientInstanceCapacity": meanings.OUT_OF_ROOM,
}
# Each service has its own codes for what HTTP calls 404, 408 and 409, but names them alike.
_CODE_FAMILIES = (
    (
        re.compile("NotFound|NoSuch|NonExistent|DoesNotExist|NotReady|State|LimitExceeded"),
        meanings.TRANSIENT_REFUSAL,
    ),
    (
        re.compile("Timeout|Conflict|Concurrent|InUse|InProgress|NotComplete|TransactionCanceled"),
        meanings.TRANSIENT,
    ),
)
_READ_PREFIXES = ("BatchGet", "Describe", "Get", "Head", "List", "Query", "Scan")


def _client_error(error: Any, now: datetime) -> Finding:
    code = str(dig(error.response, "Error", "Code"))
    status = dig(error.response, "ResponseMetadata", "HTTPStatusCode")
    means = _CODES.get(code)
    if means is None and status == 400:
        words = code.replace("Statement", "")  # Not a "State".
        means = next((verdict for family, verdict in _CODE_FAMILIES if family.search(words)), None)
    return by_status(
        status,
        now,
        headers=dig(error.response, "ResponseMetadata", "HTTPHeaders"),
        idempotent=str(error.operation_name).startswith(_READ_PREFIXES),
        means=means,
    )


def _transport_error(error: Any, now: datetime) -> Finding:
    return wrapped(error.kwargs.get("error"))


RULES: Rules = {
    "botocore.ClientError": _client_error,
    "botocore.EndpointConnectionError": meanings.NEVER_CONNECTED,
    "botocore.ConnectTimeoutError": meanings.NEVER_CONNECTED,
    "botocore.SSLError": _transport_error,
    "botocore.ProxyConnectionError": _transport_error,
    "botocore.HTTPClientError": meanings.TRANSIENT,
    "botocore.NoCredentialsError": meanings.DENIED,
    "botocore.PartialCredentialsError": meanings.DENIED,
    "botocore.ProfileNotFound": meanings.DENIED,
    "botocore.UnauthorizedSSOTokenError": meanings.DENIED,
    "botocore.ParamValidationError": meanings.BAD_REQUEST,
}
