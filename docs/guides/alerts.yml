# Alert rules for Prometheus. watch.md says where the gauges come from.
groups:
  - name: gateway-install
    rules:
      - alert: GatewayUpdateFailing
        expr: gateway_install_last_update_success == 0
        for: 30m
        annotations:
          summary: Updates have failed for half an hour. `gateway-install status` says why.
      - alert: GatewayUpdateNotRunning
        expr: time() - gateway_install_last_update_timestamp_seconds > 3600
        annotations:
          summary: No update has ended for an hour, so this host would miss a revocation.
      - alert: GatewayRevokedBuildInUse
        expr: gateway_install_current_revoked > 0 or gateway_install_revoked_in_use > 0
        for: 15m
        annotations:
          summary: A revoked build is still current, or still runs.
      - alert: GatewayRepositoryExpiring
        expr: max(gateway_install_repository_expiry_timestamp_seconds) - time() < 7 * 86400
        annotations:
          summary: The repository expires within a week. Check the `repo renew` timer.
      - alert: GatewayRolloutStalled
        expr: |
          count by (channel) (
            count by (channel, release) (gateway_install_current_info unless on (instance) gateway_install_current_held == 1)
          ) > 1
        for: 1d
        annotations:
          summary: The hosts of a channel have run different releases for a day.
      - alert: GatewayServeDown
        expr: max_over_time(gateway_install_serve_up[1d]) unless gateway_install_serve_up == 1
        for: 10m
        annotations:
          summary: "`serve` does not listen."
      - alert: GatewayCurrentBuildNotServing
        expr: gateway_install_serve_executor_info{standing="serving"} unless on (instance, sdk_rev) gateway_install_current_info
        for: 30m
        annotations:
          summary: New chats go to an earlier build, because the current one does not start. See the events of `serve`.
