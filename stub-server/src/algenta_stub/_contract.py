"""The reply to `get_contract`. `algenta-sdk` wants every key, so what the stub lacks is an empty string."""

from ._errors import Json

_METHODS = (
    "contract_method discovery_method summary_method query_with_metadata_method query_batch_method "
    "query_sql_report_method"
)


def _blank(names: str, **known: str) -> Json:
    return dict.fromkeys(names.split(), "") | known


_FILTERS = {
    "kind": "record_predicates",
    **_blank("time_filter_field", conditions_field="conditions"),
    "selector_fields": ["column", "dimension_hint"],
    "operators": {
        "scalar": ["eq", "gt", "gte", "lt", "lte"],
        "list": ["in"],
        "nullary": ["is_null", "is_not_null"],
    },
    "type_behavior": {},
    "validation": {"requires_selector": True},
    "applies_before_aggregation": True,
    "supports_non_sql_backends": False,
}
_CLIENTS = "preferred_client_class compatibility_client_class"
_QUERIES = {
    "api": _blank(
        "summary_endpoint resolve_endpoint verify_endpoint query_sql_report_endpoint",
        contract_endpoint="/v1/meta/contract",
        discovery_endpoint="/v1/data",
        query_endpoint="/v1/query",
        query_batch_endpoint="/v1/query/batch",
    ),
    "governed_filter_contract": _FILTERS,
    "direct_sdk": {
        "python": _blank(
            f"import_root {_CLIENTS} preferred_async_client_class compatibility_async_client_class {_METHODS}"
        ),
        "typescript": _blank(f"import_package {_CLIENTS} {_METHODS}"),
    },
    "runtime_sdk": {
        "python": _blank(f"import_root runtime_class libraries_entrypoint {_METHODS}"),
        "typescript": _blank(f"import_package runtime_class libraries_entrypoint {_METHODS}"),
    },
    "cli": _blank(
        "contract_command discovery_command summary_command query_batch_command query_sql_report_command "
        "runtime_modules_command runtime_functions_command runtime_execute_command"
    ),
    "mcp": _blank(
        "summary_tool query_sql_report_tool runtime_library_list_tool runtime_library_execute_tool",
        contract_tool="get_contract",
        discovery_tool="list_data",
        query_tool="query_data",
        query_batch_tool="query_batch",
    ),
    "recommended_flows": {},
}

CONTRACT = {
    "brand": "algenta-stub",
    "contract_version": "1",
    **_blank(
        "api_base_url mcp_protocol_version mcp_tools_endpoint",
        mcp_endpoint="/mcp",
        mcp_transport="streamable_http",
        auth_scheme="bearer",
    ),
    "api_key_prefixes": _blank("live test"),
    "compatibility": {"deprecation_window_days": 0},
    "privacy_registry": {},
    "defaults": {"read_only_default": False, "write_confirmation_required": False, "plan_limits": {}},
    "primary_data_query_contract": _QUERIES,
}
