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
        before_run:
        - init_parameters: {}
          type: haystack_algenta.hooks.AlgentaCallerHook
        before_tool:
        - init_parameters:
            confirmation_strategies:
              eu_execute_decision:
                init_parameters:
                  strategy:
                    init_parameters:
                      confirmation_policy:
                        init_parameters: {}
                        type: haystack.hooks.human_in_the_loop.policies.AlwaysAskPolicy
                      confirmation_ui:
                        init_parameters: {}
                        type: haystack.hooks.human_in_the_loop.user_interfaces.SimpleConsoleUI
                      modify_template: 'The parameters for tool ''{tool_name}'' were
                        updated by the user to:

                        {final_tool_params}'
                      reject_template: Tool execution for '{tool_name}' was rejected
                        by the user.
                      user_feedback_template: 'With user feedback: {feedback}'
                    type: haystack.hooks.human_in_the_loop.strategies.BlockingConfirmationStrategy
                  toolset:
                    data:
                      api_key:
                        env_vars:
                        - ALGENTA_API_KEY
                        strict: false
                        type: env_var
                      base_url: null
                      connection_timeout: 30.0
                      guardrails:
                        datasets:
                        - sales
                        max_executions: 2
                        metadata_schema: &id001
                          properties:
                            quantity:
                              type: integer
                          type: object
                        webhook_url: https://hooks.example/orders/eu
                      headers: null
                      inputs_from_state: null
                      invocation_timeout: 90.0
                      ledger_url: null
                      max_connections: 100
                      max_reply_bytes: 33554432
                      max_result_chars: 25000
                      outputs_to_state:
                        simulate:
                          run:
                            source: run_id
                      outputs_to_string: null
                      prefix: eu
                      profile: execute
                      tool_names: null
                    type: haystack_algenta.toolset.AlgentaToolset
                type: haystack_algenta.confirmation.AlgentaConfirmationStrategy
          type: haystack.hooks.human_in_the_loop.hooks.ConfirmationHook
      max_agent_steps: 100
      raise_on_tool_invocation_failure: false
      required_variables: '*'
      state_schema:
        run:
          type: str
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
            datasets:
            - sales
            max_executions: 2
            metadata_schema: *id001
            webhook_url: https://hooks.example/orders/eu
          headers: null
          inputs_from_state: null
          invocation_timeout: 90.0
          ledger_url: null
          max_connections: 100
          max_reply_bytes: 33554432
          max_result_chars: 25000
          outputs_to_state:
            simulate:
              run:
                source: run_id
          outputs_to_string: null
          prefix: eu
          profile: execute
          tool_names: null
        type: haystack_algenta.toolset.AlgentaToolset
      user_prompt: null
    type: haystack.components.agents.agent.Agent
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
        webhook_url: https://hooks.example/orders
      headers: null
      invocation_timeout: 90.0
      ledger_url: null
      max_connections: 100
      max_reply_bytes: 33554432
    type: haystack_algenta.components.AlgentaDecisionExecutor
  log:
    init_parameters:
      api_key:
        env_vars:
        - ALGENTA_API_KEY
        strict: false
        type: env_var
      base_url: null
      connection_timeout: 30.0
      guardrails: null
      headers: null
      invocation_timeout: 90.0
      ledger_url: null
      max_connections: 100
      max_reply_bytes: 33554432
      profile: govern
      tool_name: log_decision
    type: haystack_algenta.components.AlgentaToolCaller
connection_type_validation: true
connections: []
max_runs_per_component: 100
metadata: {}
