/** The names that a Kafka broker's settings may hold and that have no effect here. */
import { isBrokerKey } from "./brokerTable.ts"

/** Whole subjects. A misspelling inside one does no harm, so their names are not listed one by one. */
const SUBJECTS = [
  "add.partitions.to.txn.",
  "alter.log.dirs.",
  "config.providers.",
  "confluent.",
  "controlled.shutdown.",
  "controller.",
  "delegation.token.",
  "errors.deadletterqueue.",
  "group.coordinator.",
  "group.share.",
  "group.streams.",
  "inter.broker.",
  "internal.metadata.",
  "kafka.metrics.",
  "leader.imbalance.",
  "log.cleaner.io.",
  "log.local.",
  "log.remote.",
  "metadata.",
  "metrics.",
  "quota.",
  "remote.",
  "replica.",
  "replication.",
  "rlmm.config.",
  "rsm.config.",
  "sasl.kerberos.",
  "sasl.login.",
  "sasl.oauthbearer.",
  "security.",
  "share.",
  "socket.connection.setup.",
  "transaction.",
  "unclean.leader.election.",
  "unstable.",
  "zookeeper."
]

const CURRENT = `
  alter.config.policy.class.name auto.leader.rebalance.enable
  background.threads broker.heartbeat.interval.ms broker.rack broker.session.timeout.ms client.quota.callback.class
  compression.gzip.level compression.lz4.level compression.zstd.level
  cordoned.log.dirs create.topic.policy.class.name
  delete.records.purgatory.purge.interval.requests early.start.listeners fetch.purgatory.purge.interval.requests
  follower.fetch.last.tiered.offset.enable group.consumer.assignment.interval.ms group.consumer.assignor.offload.enable
  group.consumer.max.assignment.interval.ms group.consumer.migration.policy group.consumer.min.assignment.interval.ms
  group.consumer.regex.refresh.interval.ms initial.broker.registration.timeout.ms log.cleaner.threads
  log.dir.failure.timeout.ms log.flush.offset.checkpoint.interval.ms log.flush.scheduler.interval.ms
  log.flush.start.offset.checkpoint.interval.ms log.index.size.max.bytes log.initial.task.delay.ms log.preallocate
  log.roll.jitter.hours log.roll.jitter.ms log.segment.delete.delay.ms max.decompressed.message.bytes metric.reporters
  min.insync.replicas num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads num.replica.fetchers
  offsets.commit.timeout.ms offsets.load.buffer.size offsets.topic.compression.codec offsets.topic.replication.factor
  principal.builder.class process.roles
  producer.purgatory.purge.interval.requests request.timeout.ms server.max.startup.time.ms
  sasl.client.callback.handler.class sasl.jaas.config sasl.mechanism sasl.mechanism.controller.protocol
  sasl.mechanism.inter.broker.protocol sasl.server.callback.handler.class ssl.allow.dn.changes ssl.allow.san.changes
  ssl.endpoint.identification.algorithm ssl.engine.factory.class ssl.keymanager.algorithm ssl.keystore.type ssl.protocol
  ssl.provider ssl.secure.random.implementation ssl.trustmanager.algorithm ssl.truststore.type
  telemetry.max.bytes`

/** Kafka has dropped these and passes over them, so they linger in real files. */
const FORMER = `
  advertised.host.name advertised.port auto.include.jmx.reporter broker.id.generation.enable
  control.plane.listener.name host.name log.message.downconversion.enable log.message.format.version
  log.message.timestamp.difference.max.ms offsets.commit.required.acks port reserved.broker.max.id`

export const idleKeys: ReadonlySet<string> = new Set(
  `${CURRENT} ${FORMER}`.trim().split(/\s+/).filter((key) => !isBrokerKey(key))
)

export const isIdleKey = (key: string): boolean =>
  idleKeys.has(key) || (!isBrokerKey(key) && /^[\w.-]+$/.test(key) && SUBJECTS.some((start) => key.startsWith(start)))
