# For `promtool test rules`. Host a is well throughout, and host b has each trouble.
rule_files: [../../docs/guides/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'gateway_install_last_update_success{instance="a"}', values: 1 0 0 1x300 }
      - { series: 'gateway_install_last_update_success{instance="b"}', values: 0x300 }
      - { series: 'gateway_install_last_update_timestamp_seconds{instance="a"}', values: 0+300x300 }
      - { series: 'gateway_install_last_update_timestamp_seconds{instance="b"}', values: 0x300 }
      - { series: 'gateway_install_current_revoked{instance="a"}', values: 0x300 }
      - { series: 'gateway_install_current_revoked{instance="b"}', values: 0x300 }
      - { series: 'gateway_install_revoked_in_use{instance="a"}', values: 1 1 0x300 }
      - { series: 'gateway_install_revoked_in_use{instance="b"}', values: 1x300 }
      - { series: 'gateway_install_repository_expiry_timestamp_seconds{instance="a"}', values: 650000x300 }
      - { series: 'gateway_install_current_info{instance="a",channel="stable",release="2",sdk_rev="2"}', values: 1x300 }
      - { series: 'gateway_install_current_info{instance="b",channel="stable",release="1"}', values: 1x300 }
      - { series: 'gateway_install_current_info{instance="c",channel="canary",release="2"}', values: 1x300 }
      - { series: 'gateway_install_current_info{instance="d",channel="canary",release="1"}', values: 1x300 }
      - { series: 'gateway_install_current_held{instance="d"}', values: 1x300 }
      - { series: 'gateway_install_serve_up{instance="a"}', values: 0 1x300 }
      - { series: 'gateway_install_serve_up{instance="b"}', values: 1 1 }
      - { series: 'gateway_install_serve_executor_info{instance="a",sdk_rev="2",standing="serving"}', values: 1x300 }
      - { series: 'gateway_install_serve_executor_info{instance="a",sdk_rev="1",standing="draining"}', values: 1x300 }
      - { series: 'gateway_install_serve_executor_info{instance="b",sdk_rev="0",standing="serving"}', values: 1x300 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname, instance, channel) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - { labels: '{alertname="GatewayUpdateFailing",instance="b"}', value: 1 }
          - { labels: '{alertname="GatewayUpdateNotRunning",instance="b"}', value: 1 }
          - { labels: '{alertname="GatewayServeDown",instance="b"}', value: 1 }
          - { labels: '{alertname="GatewayCurrentBuildNotServing",instance="b"}', value: 1 }
          - { labels: '{alertname="GatewayRevokedBuildInUse",instance="b"}', value: 1 }
      - expr: count by (alertname, channel) (ALERTS{alertstate="firing",instance=""})
        eval_time: 1d30m
        exp_samples:
          - { labels: '{alertname="GatewayRepositoryExpiring"}', value: 1 }
          - { labels: '{alertname="GatewayRolloutStalled",channel="stable"}', value: 1 }
