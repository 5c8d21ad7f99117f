from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st


def test_no_request_meets_a_server_error_or_an_answer_that_the_document_lacks(airflow, start, as_user):
    """As a user of one Dag, so that no other test's task is touched, and mostly with ids that exist."""
    import schemathesis
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi import checks

    run, fuzzer = start("board_fuzzed"), as_user("fuzzer")
    run.wait_parked()
    (block,) = fuzzer.get("/blocks", run_id=run.run_id)["blocks"]
    real = {**block, "block_id": block["id"], "cause_id": block["cause"]}
    schema = schemathesis.openapi.from_dict(fuzzer.get("/openapi.json"))
    wanted = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
    headers, statuses = {"Authorization": fuzzer.http.headers["Authorization"]}, set()

    operations = [each.ok() for each in schema.get_all_operations()]
    # What ends the block or the run goes last, so that the rest meet a live one.
    for operation in sorted(operations, key=lambda each: each.path.endswith(("/fail", "/cancel"))):

        @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(
            case=st.one_of(
                [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
            ),
            exists=st.sampled_from([True, True, False]),
        )
        def try_one(case, exists):
            if exists and case.path_parameters:
                case.path_parameters = {name: real.get(name, it) for name, it in case.path_parameters.items()}
            answer = case.call(base_url=f"{airflow.stack.url}/blocked", headers=headers, timeout=120)
            statuses.add(answer.status_code)
            case.validate_response(answer, checks=wanted)

        try_one()
    assert len(operations) > 20
    assert statuses >= {200, 403, 404, 409, 422}
