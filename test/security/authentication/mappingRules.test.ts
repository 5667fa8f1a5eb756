/** Each name here is what `SslPrincipalMapper` of Kafka 4.4 gives, on Java 17. */
import { Result } from "effect"
import { expect, it } from "vitest"
import { resolveSettings } from "../../../src/schema/settings/BrokerSettings.ts"
import { mapSubject, readMappingRules } from "../../../src/schema/settings/mappingRules.ts"

const { raw } = String

const NAMES = [
  ["RULE:^CN=(?<cn>.*?),.*$/${cn}/", "CN=Tea,O=Shop", "Tea"],
  ["RULE:^CN=(?<cn>.*?),O=(?<o>.*)$/${o}-$1/U", "CN=Tea,O=Shop", "SHOP-TEA"],
  ["RULE:^(.)(.)(.)(.)(.)(.)(.)(.)(.)(.)(.)$/$11 $10 $12 $01 $0/", "CN=abcdefgh", "h g C2 C CN=abcdefgh"],
  ["RULE:^CN=(.*)$/$1@$4/", "CN=Tea", "Tea@$4"],
  [raw`RULE:^CN=(.*)$/\$1\\\/$1/`, "CN=Tea", raw`$1\/Tea`],
  ["RULE:^CN=(.*?)(,O=.*)?$/$1$2!/", "CN=Tea", "Tea!"],
  // Once all of the subject matches, every match is replaced.
  ["RULE:CN=(.*?)/<$1>/", "CN=Tea", "<>Tea"],
  ["RULE:.*/admin/", "CN=Tea", "adminadmin"],
  ["RULE:CN=Tea|CN=Teapot/x/", "CN=Teapot", "xpot"],
  [raw`RULE:\ACN=(\w+)\z/$1/`, "CN=Tea", "Tea"],
  ["RULE:^CN=([]a-z]+)$/$1/", "CN=t]a", "t]a"],
  ["RULE:^CN=([^]]+)$/$1/", "CN=Tea", "Tea"],
  [raw`RULE:^CN=([\w-.]+)$/$1/`, "CN=a-b.c", "a-b.c"],
  [raw`RULE:^CN=(\S+)$/$1/`, "CN=a\u00a0b", "a\u00a0b"],
  [raw`RULE:^CN=a\sb$/x/`, "CN=a\u00a0b", undefined],
  ["RULE:^CN=(.*)$/$1/", "CN=a\u0085b", undefined],
  ["RULE:(?s)^CN=(.*)$/$1/", "CN=a\nb", "a\nb"],
  ["RULE:^CN=(.).*$/$1/", "CN=😀x", "😀"],
  ["RULE:(?i)^cn=kate$/kate/", "CN=KATE", "kate"],
  ["RULE:(?i)^cn=kate$/kate/", "CN=\u212aate", undefined],
  ["RULE:(?i)^cn=é$/e/", "CN=É", undefined],
  ["RULE:^(?i:cn)=([a-z]+)$/$1/", "CN=Tea", undefined],
  [raw`RULE:^CN=(\w+)\b.*$/$1/`, "CN=adminé", undefined],
  [raw`RULE:^CN=(\w+),O=\1$/$1/`, "CN=Tea,O=Tea", "Tea"],
  ["RULE:^CN=(?!admin)(.*)(?<!bot)$/$1/,DEFAULT", "CN=admin", "CN=admin"],
  ["RULE:Shop/no/, ,RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L,\n DEFAULT", "CN=Tea,OU=Staff,O=Shop", "tea@staff"],
  [raw`RULE:^CN=(a\/b)$/$1/U`, "CN=a/b", "A/B"],
  ["DEFAULT,RULE:^.*$/x/", "CN=$1\n", "CN=$1\n"]
]

it.each(NAMES)("by %j, names %j as Kafka does", (rules, subject, name) => {
  // Rules reach the workers as clones.
  expect(mapSubject(structuredClone(Result.getOrThrow(readMappingRules(rules))), subject)).toBe(name)
})

it.each([
  ["DEFAULT,RULE:^CN=(?<cn>.*)$/${name}/", /in rule 2, the replacement names a group that the pattern lacks/],
  ["RULE:^CN=.*$/$1/", /names a group/],
  ["RULE:^CN=(.*)$/$2$3/", /names a group/],
  ["RULE:^CN=(.*?),.*$/$2/", /names a group/],
  ["RULE:^CN=(.*?),.*$/user-$2/L", /names a group/],
  [raw`RULE:^CN=(.*?),.*$/\1/`, /one name to all/],
  ["RULE:^CN=(.*)$/${1}/", /needs a group/],
  ["RULE:^CN=(?<cn>.*)$/$<cn>/", /needs a group/],
  ["RULE:^CN=(.*)$/$&/", /needs a group/],
  ["RULE:^CN=([a-z&&[^x]]+)$/$1/", /cannot be read as Java reads it/],
  ["RULE:^CN=([a-c[x-z]]+)$/$1/", /cannot be read/],
  ["RULE:^CN=([[:alpha:]]+)$/$1/", /cannot be read/],
  ...[raw`\p{Alpha}`, raw`\v`, raw`\H`, raw`\e`, raw`\0101`, raw`\x{41}`, raw`\Qa\E`, "a*+", "(?>a)", "(?x)a", "a{,2}"]
    .map((piece) => [`RULE:^CN=(${piece})#$/$1/`, /cannot be read/]),
  ["RULE:^(?:CN=(a)|O=b,)+$/$1/", /repeats an optional group/],
  ["RULE:^CN=(a*)*$/$1/", /can match nothing/],
  [raw`RULE:^CN=(a)?\1b$/x/`, /back reference/],
  ["RULE:^CN=.*(?<=(.{1,3}))$/$1/", /holds a group/],
  ["RULE:^CN=[z-a]$/x/", /out of order/],
  ["RULE:(/x/", /has no \)/],
  ["RULE:^CN=(.*)$/$1/l", /expected rules/],
  [",", /expected rules/]
])("refuses %s at the start", (rules, expected) => {
  const refusal = Result.getOrThrow(Result.flip(resolveSettings({ "ssl.principal.mapping.rules": rules })))
  expect(refusal.message).toMatch(expected)
})
