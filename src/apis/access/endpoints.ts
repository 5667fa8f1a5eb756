/** How each API in `schema/messages/access/apis.ts` is answered. */
import { alterClientQuotas } from "./AlterClientQuotas.ts"
import { createAcls } from "./CreateAcls.ts"
import { deleteAcls } from "./DeleteAcls.ts"
import { describeAcls } from "./DescribeAcls.ts"
import { describeClientQuotas } from "./DescribeClientQuotas.ts"

export const accessEndpoints = [describeAcls, createAcls, deleteAcls, describeClientQuotas, alterClientQuotas]
