/**
 * What a database's URL and the PG* variables mean, as libpq 18 reads them. docs/cluster-services.md lists where we
 * differ. Any part of a mistyped URL may be a piece of its password, so no message here repeats a value.
 */
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import { isIP } from "node:net"
import { quoted, SettingError } from "../../schema/settings/Setting.ts"

/** The parameters that are obeyed, at least in some of their values, and the variable that stands in for each. */
const VARIABLES = {
  host: "PGHOST",
  hostaddr: "PGHOSTADDR",
  port: "PGPORT",
  dbname: "PGDATABASE",
  user: "PGUSER",
  password: "PGPASSWORD",
  passfile: "PGPASSFILE",
  options: "PGOPTIONS",
  application_name: "PGAPPNAME",
  fallback_application_name: null,
  connect_timeout: "PGCONNECT_TIMEOUT",
  keepalives: null,
  keepalives_idle: null,
  target_session_attrs: "PGTARGETSESSIONATTRS",
  load_balance_hosts: "PGLOADBALANCEHOSTS",
  min_protocol_version: "PGMINPROTOCOLVERSION",
  ssl: null,
  requiressl: "PGREQUIRESSL",
  sslmode: "PGSSLMODE",
  sslnegotiation: "PGSSLNEGOTIATION",
  sslrootcert: "PGSSLROOTCERT",
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: null,
  sslcertmode: "PGSSLCERTMODE",
  sslsni: "PGSSLSNI",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
  channel_binding: "PGCHANNELBINDING",
  require_auth: "PGREQUIREAUTH",
  gssencmode: "PGGSSENCMODE",
  requirepeer: "PGREQUIREPEER",
  service: "PGSERVICE"
} as const
type Parameter = keyof typeof VARIABLES

/** These of libpq's have no effect here, and protect nothing. */
const HARMLESS = ["sslcompression", "sslkeylogfile", "krbsrvname", "gsslib", "gssdelegation"]
/** Any other parameter that we do not know is refused if it looks like this, be it another driver's or a typing error. */
const SOUNDS_LIKE_SECURITY = /ssl|tls|cert|auth|scram|gss|crypt|secur|channel|binding|trust|verif|require/i
const HOLDS_PARAMETER = /[?;, ](ssl[a-z]*|channel_binding|require_auth)=/
/** A `+` in these is a space, as in a web form, and deployments may depend on that. To libpq it is a plus. */
const FORM_ENCODED = ["user", "password", "dbname", "options"]
/** With these a variable can send a URL that names no such thing to another database. */
const PLACE: ReadonlyArray<Parameter> = ["host", "hostaddr", "port", "dbname", "user"]

const SSL_MODES = ["disable", "allow", "prefer", "no-verify", "require", "verify-ca", "verify-full"] as const
const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"] as const
const LOGINS = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"]
const CONNECT_TIMEOUT_SECONDS = { usual: 5, max: 60 }

export interface Host {
  /** A machine's name, or a socket's folder. */
  readonly name: string
  /** Where to find it, in place of asking DNS. */
  readonly address: string | undefined
  readonly port: number
}

type TlsFile = "sslrootcert" | "sslcrl" | "sslcrldir" | "sslcert" | "sslkey"

export interface DatabaseUrl {
  readonly hosts: ReadonlyArray<Host>
  readonly shufflesHosts: boolean
  readonly user: string | undefined
  readonly database: string | undefined
  readonly password: Redacted.Redacted | undefined
  readonly passfile: string | undefined
  readonly options: string | undefined
  readonly applicationName: string
  readonly connectTimeoutMs: number
  /** Zero for none. */
  readonly keepAliveMs: number
  readonly sslMode: typeof SSL_MODES[number]
  /** Only those that were named. */
  readonly tlsFiles: Readonly<Record<TlsFile, string | undefined>>
  readonly keyPassword: Redacted.Redacted | undefined
  readonly showsCertificate: boolean
  readonly sendsServerName: boolean
  readonly isTlsDirect: boolean
  readonly tlsVersions: { readonly min: typeof TLS_VERSIONS[number]; readonly max: typeof TLS_VERSIONS[number] }
  readonly channelBinding: "disable" | "prefer" | "require"
  /** How the server may ask us to log in, if that is limited. */
  readonly logins: ReadonlyArray<string> | undefined
  readonly warnings: ReadonlyArray<string>
}

export const isSocketFolder = ({ address, name }: Host): boolean => address === undefined && name.startsWith("/")

const isParameter = (name: string): name is Parameter => Object.hasOwn(VARIABLES, name)

const refuse = (message: string): never => {
  throw new SettingError({ message })
}

const malformed = (): never =>
  refuse(
    "The database's URL must look like postgres://user:password@host:5432/name, with any of /?#@% in the password percent-encoded"
  )

const decoded = (text: string): string => Result.getOrElse(Result.try(() => decodeURIComponent(text)), malformed)

/** A password with a bare `/`, `?` or `#` would be taken for a host or a database. It leaves an `@` after them. */
const URL_PARTS = /^postgres(?:ql)?:\/\/(?:([^/?#]*)@)?([^/?#@]*)(?:\/([^?#@]*))?(?:\?([^#]*))?(#[^=@]*)?$/
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::(\d*))?$/

const parametersIn = (url: string, warnings: Array<string>): Map<Parameter, string> => {
  const [, login = "", places, path = "", query = "", fragment] = URL_PARTS.exec(url) ?? malformed()
  const [user, ...password] = login.split(":")
  const hosts = places.split(",").map((place) => HOST_AND_PORT.exec(place) ?? malformed())
  const parameters = new Map<Parameter, string>([
    ["user", decoded(user)],
    ["password", decoded(password.join(":"))],
    ["host", hosts.map(([, address, name]) => decoded(address ?? name)).join(",")],
    ["port", hosts.map(([, , , port = ""]) => port).join(",")],
    ["dbname", decoded(path)]
  ])
  if (fragment !== undefined) {
    warnings.push("What follows # in the database's URL is ignored. For a # itself, write %23")
  }

  let followsPassword = false
  for (const pair of query.split("&").filter((pair) => pair !== "")) {
    const isFormEncoded = FORM_ENCODED.includes(pair.split("=")[0])
    const [[name, value]] = new URLSearchParams(`&${isFormEncoded ? pair : pair.replaceAll("+", "%2B")}`)
    if (isParameter(name)) {
      if (!pair.includes("=")) refuse(`${name} in the database's URL needs a value`)
      if (HOLDS_PARAMETER.test(value)) {
        refuse(`${name} in the database's URL runs into the next parameter: put & between them`)
      }
      if (isFormEncoded && name !== "options" && pair.includes("+")) {
        warnings.push(`A + in ${name} in the database's URL is read as a space. For a + itself, write %2B`)
      }
      parameters.set(name, value)
      followsPassword ||= name.endsWith("password")
      continue
    }
    if (pair.includes("@")) malformed()
    // It may be the rest of a password with a bare `&`.
    const subject = followsPassword ? "A parameter after the password" : quoted(name)
    const mayProtect = SOUNDS_LIKE_SECURITY.test(name) || /^(require|verify)/i.test(value) ||
      HOLDS_PARAMETER.test(value)
    if (mayProtect && !HARMLESS.includes(name)) {
      refuse(`${subject} in the database's URL is not supported, and may ask for security: correct or remove it`)
    }
    warnings.push(`${subject} in the database's URL has no effect`)
  }
  return parameters
}

/** The URL's parameters, and under them the environment's. An empty one is as good as none. */
class Parameters {
  readonly #url: ReadonlyMap<Parameter, string>
  readonly #env: NodeJS.ProcessEnv

  constructor(url: ReadonlyMap<Parameter, string>, env: NodeJS.ProcessEnv) {
    this.#url = url
    this.#env = env
  }

  /** The variable that gives it, if one does. */
  variableOf(name: Parameter): string | undefined {
    const variable = VARIABLES[name]
    return !this.#url.get(name) && variable !== null && this.#env[variable] ? variable : undefined
  }

  text(name: Parameter): string | undefined {
    const variable = this.variableOf(name)
    const value = variable === undefined ? this.#url.get(name) : this.#env[variable]
    return value?.includes("\0") ? this.refuse(name, "must not hold %00") : value || undefined
  }

  refuse(name: Parameter, complaint: string): never {
    return refuse(`${this.variableOf(name) ?? `${name} in the database's URL`} ${complaint}`)
  }

  secret(name: Parameter): Redacted.Redacted | undefined {
    const value = this.text(name)
    return value === undefined ? undefined : Redacted.make(value)
  }

  list(name: Parameter): ReadonlyArray<string> {
    return this.text(name)?.split(",") ?? []
  }

  /** As a template leaves one whose variable is missing, an empty choice is a mistake and not a wish for the default. */
  oneOf<const Choice extends string>(name: Parameter, choices: ReadonlyArray<Choice>): Choice | undefined {
    const value = this.text(name) ?? this.#url.get(name)
    if (value === undefined) return undefined
    const choice = choices.find((choice) => choice.toLowerCase() === value.toLowerCase())
    return choice ?? this.refuse(name, `can only be ${choices.join(" or ")} for a broker`)
  }

  integer(name: Parameter): number | undefined {
    const value = this.text(name)
    if (value === undefined) return undefined
    return Number.isInteger(Number(value)) ? Number(value) : this.refuse(name, "must be a whole number")
  }
}

const hostsOf = (given: Parameters): ReadonlyArray<Host> => {
  const [names, addresses, ports] = [given.list("host"), given.list("hostaddr"), given.list("port")]
  const length = Math.max(1, names.length, addresses.length)
  if (names.length > 0 && addresses.length > 0 && names.length !== addresses.length) {
    given.refuse("hostaddr", "must have one address for each host")
  }
  if (ports.length > 1 && ports.length !== length) given.refuse("port", "must be one port, or one for each host")
  return Array.from({ length }, (_, index) => {
    const address = addresses[index] || undefined
    const port = Number(ports[ports.length === 1 ? 0 : index] || 5432)
    if (!Number.isInteger(port) || port < 1 || port > 65_535) given.refuse("port", "must be from 1 to 65535")
    if (address !== undefined && isIP(address) === 0) given.refuse("hostaddr", "must be an IP address")
    if (names[index]?.startsWith("@")) given.refuse("host", "names an abstract socket: name a socket's folder")
    return { name: names[index] || address || "localhost", address, port }
  })
}

const sslModeOf = (given: Parameters): DatabaseUrl["sslMode"] => {
  const mode = given.oneOf("sslmode", SSL_MODES)
  const isOptional = mode === undefined || mode === "allow" || mode === "prefer"
  const ssl = given.oneOf("ssl", ["true", "1", "false", "0"])
  const requiresSsl = given.oneOf("requiressl", ["1", "0"]) === "1"
  if (given.text("sslrootcert") === "system") {
    if (mode === undefined || mode === "require" || mode === "verify-full") return "verify-full"
    given.refuse("sslrootcert", "is system, which needs sslmode=verify-full")
  }
  if (ssl === "true" || ssl === "1" || requiresSsl && (mode === undefined || !given.variableOf("requiressl"))) {
    if (mode !== "disable") return isOptional ? "require" : mode
    // As ever, the URL comes before the environment.
    return given.variableOf("sslmode") ? "require" : given.refuse("sslmode", "is disable, and yet the URL asks for TLS")
  }
  if (given.oneOf("sslnegotiation", ["postgres", "direct"]) === "direct" && (isOptional || mode === "disable")) {
    given.refuse("sslnegotiation", "is direct, which needs sslmode=require or stricter")
  }
  return mode ?? (ssl === undefined ? "prefer" : "disable")
}

const loginsOf = (given: Parameters): DatabaseUrl["logins"] => {
  const listed = given.list("require_auth")
  if (listed.length === 0) return undefined
  if (listed.every((login) => LOGINS.includes(login))) return listed
  const barred = listed.map((login) => login.startsWith("!") ? login.slice(1) : "")
  return barred.every((login) => LOGINS.includes(login))
    ? LOGINS.filter((login) => !barred.includes(login))
    : given.refuse("require_auth", `must list some of ${LOGINS.join(", ")}, with a ! before all or before none`)
}

const read = (url: string, env: NodeJS.ProcessEnv): DatabaseUrl => {
  const warnings: Array<string> = []
  const given = new Parameters(parametersIn(url.trim().replace(/[\t\r\n]/g, ""), warnings), env)
  const hosts = hostsOf(given)
  const sslMode = sslModeOf(given)
  const channelBinding = given.oneOf("channel_binding", ["disable", "prefer", "require"]) ?? "prefer"
  const min = given.oneOf("ssl_min_protocol_version", TLS_VERSIONS) ?? "TLSv1.2"
  const max = given.oneOf("ssl_max_protocol_version", TLS_VERSIONS) ?? "TLSv1.3"
  const connectSeconds = given.integer("connect_timeout") ?? CONNECT_TIMEOUT_SECONDS.usual
  const idleSeconds = Math.min(Math.max(0, given.integer("keepalives_idle") ?? 0) || 5, 32_767)

  given.oneOf("target_session_attrs", ["any", "read-write", "primary", "prefer-standby"])
  given.oneOf("gssencmode", ["disable", "prefer"])
  given.oneOf("min_protocol_version", ["3.0"])
  if (given.text("service")) given.refuse("service", "is not supported: put that service's parameters in the URL")
  if (given.text("requirepeer") && hosts.some(isSocketFolder)) given.refuse("requirepeer", "is not supported")
  if (min > max) given.refuse("ssl_max_protocol_version", "is below ssl_min_protocol_version")
  if (channelBinding === "require" && sslMode === "disable") {
    given.refuse("channel_binding", "needs TLS, which is disabled")
  }
  const variables = PLACE.flatMap((name) => given.variableOf(name) ?? [])
  if (variables.length > 0) {
    warnings.push(`The database's URL is completed by ${variables.join(", ")} of the environment`)
  }

  return {
    hosts,
    shufflesHosts: given.oneOf("load_balance_hosts", ["disable", "random"]) === "random",
    user: given.text("user"),
    database: given.text("dbname"),
    password: given.secret("password"),
    passfile: given.text("passfile"),
    options: given.text("options"),
    applicationName: given.text("application_name") ?? given.text("fallback_application_name") ?? "effect-broker",
    // Zero is "for ever" to libpq, but one silent server would then keep its place in the pool for good.
    connectTimeoutMs: 1000 * Math.min(connectSeconds > 0 ? connectSeconds : Infinity, CONNECT_TIMEOUT_SECONDS.max),
    keepAliveMs: given.integer("keepalives") === 0 ? 0 : 1000 * idleSeconds,
    sslMode,
    tlsFiles: {
      sslrootcert: given.text("sslrootcert"),
      sslcrl: given.text("sslcrl"),
      sslcrldir: given.text("sslcrldir"),
      sslcert: given.text("sslcert"),
      sslkey: given.text("sslkey")
    },
    keyPassword: given.secret("sslpassword"),
    showsCertificate: given.oneOf("sslcertmode", ["allow", "disable"]) !== "disable",
    sendsServerName: given.oneOf("sslsni", ["1", "0"]) !== "0",
    isTlsDirect: given.oneOf("sslnegotiation", ["postgres", "direct"]) === "direct",
    tlsVersions: { min, max },
    channelBinding,
    logins: loginsOf(given),
    warnings
  }
}

export const readDatabaseUrl = (
  url: Redacted.Redacted,
  env: NodeJS.ProcessEnv
): Result.Result<DatabaseUrl, SettingError> =>
  Result.try({
    try: () => read(Redacted.value(url), env),
    catch: (cause) => {
      if (cause instanceof SettingError) return cause
      throw cause
    }
  })

/** The password of the first line in a password file that is for this host, port, database and user. */
export const passwordIn = (file: string, wanted: ReadonlyArray<string>): Redacted.Redacted | undefined => {
  const unescaped = (field: string): string => field.replace(/\\(.)/g, "$1")
  for (const line of file.replace(/^\uFEFF/, "").split(/\r?\n/)) {
    const fields = Array.from(line.matchAll(/((?:\\.?|[^\\:])*)(?::|$)/g), ([, field]) => field)
    if (line.startsWith("#") || !fields[wanted.length]) continue
    if (wanted.every((value, index) => fields[index] === "*" || unescaped(fields[index]) === value)) {
      return Redacted.make(unescaped(fields[wanted.length]))
    }
  }
  return undefined
}
