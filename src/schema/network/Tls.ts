/** One end of TLS: as the settings describe it, and as it is once its files are read. */

/** A file in PEM or PKCS#12, or PEM that stands in the setting itself. */
export type Store =
  & { readonly setting: string }
  & ({
    readonly path: string
    /** The path with its placeholders, if it had any, to be shown in its stead. */
    readonly writtenPath?: string | undefined
    readonly password: string | null
  } | { readonly pem: string })

interface TlsPolicy {
  readonly minVersion: "TLSv1.2" | "TLSv1.3"
  readonly maxVersion: "TLSv1.2" | "TLSv1.3"
  /** In OpenSSL's spelling. Undefined leaves the choice to Node. */
  readonly ciphers: string | undefined
  readonly clientAuth: "none" | "requested" | "required"
}

export interface TlsOptions extends TlsPolicy {
  readonly keyStore: Store | undefined
  /** Where it differs from the key store's. */
  readonly keyPassword: string | null
  readonly trustStore: Store | undefined
}

/** Plain data, in PEM and under Node's names. */
export interface TlsMaterial extends TlsPolicy {
  readonly key: string | undefined
  readonly cert: string | undefined
  readonly ca: Array<string> | undefined
}
