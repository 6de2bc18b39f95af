azs:
- name: z1
- name: z2
- name: z3

vm_types:
- name: default
- name: small
- name: large

disk_types:
- {name: default, disk_size: 1024}
- {name: small, disk_size: 256}
- {name: large, disk_size: 10240}

networks:
- name: default
  type: manual
  subnets:
  - az: z1
    range: 127.10.1.0/24
    gateway: 127.10.1.1
    reserved: [127.10.1.2 - 127.10.1.9]
    static: [127.10.1.200 - 127.10.1.249]
  - az: z2
    range: 127.10.2.0/24
    gateway: 127.10.2.1
    reserved: [127.10.2.2 - 127.10.2.9]
    static: [127.10.2.200 - 127.10.2.249]
  - az: z3
    range: 127.10.3.0/24
    gateway: 127.10.3.1
    reserved: [127.10.3.2 - 127.10.3.9]
    static: [127.10.3.200 - 127.10.3.249]
- name: signalling
  type: manual
  subnets:
  - az: z1
    range: 127.11.1.0/24
    gateway: 127.11.1.1
    reserved: [127.11.1.2 - 127.11.1.9]
    static: [127.11.1.200 - 127.11.1.249]
  - az: z2
    range: 127.11.2.0/24
    gateway: 127.11.2.1
    reserved: [127.11.2.2 - 127.11.2.9]
    static: [127.11.2.200 - 127.11.2.249]
  - az: z3
    range: 127.11.3.0/24
    gateway: 127.11.3.1
    reserved: [127.11.3.2 - 127.11.3.9]
    static: [127.11.3.200 - 127.11.3.249]

compilation:
  workers: 2
  reuse_compilation_vms: true
  az: z1
  vm_type: default
  network: default
