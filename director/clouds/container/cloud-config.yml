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
    range: 10.244.1.0/24
    gateway: 10.244.1.1
    reserved: [10.244.1.2 - 10.244.1.9]
    static: [10.244.1.200 - 10.244.1.249]
  - az: z2
    range: 10.244.2.0/24
    gateway: 10.244.2.1
    reserved: [10.244.2.2 - 10.244.2.9]
    static: [10.244.2.200 - 10.244.2.249]
  - az: z3
    range: 10.244.3.0/24
    gateway: 10.244.3.1
    reserved: [10.244.3.2 - 10.244.3.9]
    static: [10.244.3.200 - 10.244.3.249]
- name: signalling
  type: manual
  subnets:
  - az: z1
    range: 10.245.1.0/24
    gateway: 10.245.1.1
    reserved: [10.245.1.2 - 10.245.1.9]
    static: [10.245.1.200 - 10.245.1.249]
  - az: z2
    range: 10.245.2.0/24
    gateway: 10.245.2.1
    reserved: [10.245.2.2 - 10.245.2.9]
    static: [10.245.2.200 - 10.245.2.249]
  - az: z3
    range: 10.245.3.0/24
    gateway: 10.245.3.1
    reserved: [10.245.3.2 - 10.245.3.9]
    static: [10.245.3.200 - 10.245.3.249]

compilation:
  workers: 2
  reuse_compilation_vms: true
  az: z1
  vm_type: default
  network: default
