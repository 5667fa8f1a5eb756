/** The broker's settings for ACLs. Quotas have none: they are set through their API. */
import { boolean, type Kind, setting } from "./Setting.ts"

export const STANDARD_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

const authorizerClass: Kind<string> = {
  type: "string",
  expected: `${STANDARD_AUTHORIZER}, which turns ACLs on, or nothing`,
  parse: (text) => text === "" || text === STANDARD_AUTHORIZER ? text : undefined
}

/** A certificate's name holds commas, so principals are separated by semicolons. */
export const splitPrincipals = (text: string): ReadonlyArray<string> =>
  text.split(";").map((principal) => principal.trim()).filter((principal) => principal !== "")

const principals: Kind<string> = {
  type: "string",
  expected: "principals with semicolons between them, as in User:admin;User:ops",
  parse: (text) =>
    splitPrincipals(text).every((principal) => /^\w+:./.test(principal) && !/,\s*User:/.test(principal))
      ? text
      : undefined
}

export const accessTable = {
  "authorizer.class.name": setting(authorizerClass, ""),
  "super.users": setting(principals, ""),
  "allow.everyone.if.no.acl.found": setting(boolean, false)
}
