apiVersion: v2
name: cpsnet
description: Intrusion diagnosis for industrial IoT, on the Kafka and Elasticsearch that you already run
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
keywords: [ids, ics, iiot, mqtt, kafka, elasticsearch]
