/** The coordinator's fixed limits. Those that can be set are `group.max.count`, `group.max.size` and their like. */

/** Characters in a group id, member id or instance id. A group's id is repeated in each of its records. */
export const ID_LENGTH_MAX = 1024

/** Members of one group, whatever its size is set to, and likewise ids that were given out and not yet used. */
export const MEMBERS_MAX = 5000

/** Protocols that one classic member may offer. */
export const PROTOCOLS_MAX = 32

/** The metadata and assignments of a classic group's members, which are stored as one record. */
export const CLASSIC_GROUP_BYTES_MAX = 16 * 2 ** 20

/** Topics that one member of a consumer group may name. */
export const SUBSCRIBED_TOPICS_MAX = 10_000

/** The estimated memory of all groups together. Past it, whatever would add to it is refused. */
export const STATE_BYTES_MAX = 512 * 2 ** 20
