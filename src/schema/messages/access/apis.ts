/** The APIs of ACLs and quotas. */
import type { Api } from "../../wire/Api.ts"
import { AlterClientQuotas } from "./AlterClientQuotas.ts"
import { CreateAcls } from "./CreateAcls.ts"
import { DeleteAcls } from "./DeleteAcls.ts"
import { DescribeAcls } from "./DescribeAcls.ts"
import { DescribeClientQuotas } from "./DescribeClientQuotas.ts"

export const accessApis: ReadonlyArray<Api> = [
  DescribeAcls,
  CreateAcls,
  DeleteAcls,
  DescribeClientQuotas,
  AlterClientQuotas
]
