# The keys are the Go fields' names in lower case. The environment overrides each of them:
# BILLING_LISTEN, BILLING_ROCKETMQ_NAMESRV_ADDR, BILLING_CONSUMER_CONSUME_THREAD_MAX and so on.
listen: ":8080"

rocketmq:
  namesrvaddr: localhost:9876
  # Keep the secret out of this file: set BILLING_ROCKETMQ_CREDENTIALS_SECRET_KEY.
  # credentials:
  #   accesskey: billing
  # tls:
  #   cafile: /etc/rocketmq/ca.pem

producer:
  group: billing-invoices
  sendmsgtimeout: 10s

consumer:
  group: billing
  consumefromwhere: FromFirstOffset
  order: OrderByKey
  maxreconsumetimes: 100
  awaitterminationwhenshutdown: 15s # with 5s each for leaving the group and the last sends, within Kubernetes' 30s
