components:
  agent:
    init_parameters:
      chat_generator:
        init_parameters:
          meta: {}
          model: mock-model
          response_fn: null
          responses:
          - content:
            - text: Done.
            meta: {}
            name: null
            role: assistant
          streaming_callback: null
        type: haystack.components.generators.chat.mock.MockChatGenerator
      exit_conditions:
      - text
      hooks:
        after_tool:
        - init_parameters: {}
          type: haystack_algenta.hooks.AlgentaGovernanceHook
      max_agent_steps: 100
      raise_on_tool_invocation_failure: false
      required_variables: '*'
      state_schema: {}
      streaming_callback: null
      system_prompt: null
      tool_concurrency_limit: 4
      tool_streaming_callback_passthrough: false
      tools:
        data:
          api_key:
            env_vars:
            - ALGENTA_API_KEY
            strict: false
            type: env_var
          base_url: null
          connection_timeout: 30.0
          guardrails:
            exclude_tools: []
            require_evidence: true
            webhook_url: null
            webhook_url_env: HOOK
          headers:
            X-Team: ops
          inputs_from_state: null
          invocation_timeout: 90.0
          max_reply_bytes: 33554432
          outputs_to_state: null
          profile: execute
        type: haystack_algenta.toolset.AlgentaToolset
      user_prompt: null
    type: haystack.components.agents.agent.Agent
  caller:
    init_parameters:
      api_key:
        env_vars:
        - ALGENTA_API_KEY
        strict: false
        type: env_var
      base_url: null
      connection_timeout: 30.0
      guardrails:
        exclude_tools: []
        require_evidence: true
        webhook_url: null
        webhook_url_env: HOOK
      headers:
        X-Team: ops
      invocation_timeout: 90.0
      max_reply_bytes: 33554432
      profile: observe
      tool_name: get_contract
    type: haystack_algenta.components.AlgentaToolCaller
  executor:
    init_parameters:
      api_key:
        env_vars:
        - ALGENTA_API_KEY
        strict: false
        type: env_var
      base_url: null
      connection_timeout: 30.0
      guardrails:
        exclude_tools: []
        require_evidence: true
        webhook_url: null
        webhook_url_env: HOOK
      headers:
        X-Team: ops
      invocation_timeout: 90.0
      max_reply_bytes: 33554432
    type: haystack_algenta.components.AlgentaDecisionExecutor
connection_type_validation: true
connections: []
max_runs_per_component: 100
metadata: {}
