/** What the rest of the code needs of the client's packages. */
export { AckPolicy, DeliverPolicy, DiscardPolicy, RetentionPolicy, StorageType } from '@nats-io/jetstream';
export type { ConsumerConfig, ConsumerInfo, JsMsg, StreamConfig, StreamInfo } from '@nats-io/jetstream';
export { nanos, nuid } from '@nats-io/transport-node';
export type { Msg, Subscription } from '@nats-io/transport-node';
