/**
 * A NestJS microservice and its client, on Nest's Kafka transport. `orders.mjs service|ask|place BOOTSTRAP [ITEM]...`
 * Decorators are applied by hand, since Node has no syntax for them.
 */
import { Controller, Module } from "@nestjs/common"
import { NestFactory } from "@nestjs/core"
import { ClientProxyFactory, EventPattern, MessagePattern, RpcException, Transport } from "@nestjs/microservices"
import { lastValueFrom } from "rxjs"

const [role, bootstrap, ...items] = process.argv.slice(2)
const PRICES = { tea: 3, cake: 5 }

const transport = {
  transport: Transport.KAFKA,
  options: {
    client: { brokers: [bootstrap] },
    consumer: { groupId: "orders", maxWaitTimeInMs: 200 },
    subscribe: { fromBeginning: true }
  }
}

class Orders {
  price({ item }) {
    if (item in PRICES) return { item, price: PRICES[item] }
    throw new RpcException(`No ${item}`)
  }

  placed({ item }) {
    console.log(`> placed ${item}`)
  }
}

const serve = async () => {
  const route = (decorator, method) =>
    decorator(Orders.prototype, method, Object.getOwnPropertyDescriptor(Orders.prototype, method))
  route(MessagePattern("order.price"), "price")
  route(EventPattern("order.placed"), "placed")
  Controller()(Orders)
  class OrdersModule {}
  Module({ controllers: [Orders] })(OrdersModule)

  const app = await NestFactory.createMicroservice(OrdersModule, transport)
  await app.enableShutdownHooks().listen()
  console.log("> listening")
}

const order = async (ask) => {
  const client = ClientProxyFactory.create(transport)
  client.subscribeToResponseOf("order.price")
  await client.connect()
  for (const item of items) {
    if (ask) {
      const reply = await lastValueFrom(client.send("order.price", { item })).catch((error) => error.message)
      console.log(`> ${JSON.stringify(reply)}`)
    } else await lastValueFrom(client.emit("order.placed", { item }))
  }
  await client.close()
}

await (role === "service" ? serve() : order(role === "ask"))
