# `cofferdam test configs/kafka-to-clickhouse.yaml` runs these, without any server.
schemas:
  1: data/sensors.avsc
tests:
  - name: each event is a row, but for dropped and doubtful ones
    input:
      # Four events: heat of unknown quality, noise in the unit `drop`, spin of quality 0.2, and load of 0.19.
      - base64: >
          AAAAAAEOEHNlbnNvci03AI7g8baSZ6Tx1uj856UGCAAIaGVhdA5jZWxzaXVzKgACCHJvb2YAAgpub2lzZQhkcm9wCgLNzMzM
          zMzsPwAECHNwaW4GcnBtFAKamZmZmZnJPwAGCGxvYWQKcmF0aW8CAlK4HoXrUcg/AAA=
    expect:
      warehouse:
        - &heat
          batch_id: 7
          event_seq: 0
          sensor: sensor-7
          region: ""
          name_upper: HEAT
          unit: celsius
          value: 21
          value_scaled: 21000
          tags: [roof]
          batch_ts: 2026-02-25T06:13:20.007000
          send_ts: 2026-02-25T06:13:20.007250
        - <<: *heat
          event_seq: 2
          name_upper: SPIN
          unit: rpm
          value: 10
          value_scaled: 3333
          quality: 0.2
          tags: []

  - name: a value too large to scale, and a message that is not Avro, are rejected
    input:
      # One event, whose value is 2^62.
      - base64: >
          AAAAAAEOEHNlbnNvci03AI7g8baSZ6Tx1uj856UGAgAIaGVhdA5jZWxzaXVzgICAgICAgICAAQAAAA==
      - '{"sensor": "sensor-7"}'
    expect:
      warehouse: []
    rejects:
      - { offset: 0, stage: sql }
      - { offset: 1, stage: avro }
