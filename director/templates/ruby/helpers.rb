# frozen_string_literal: true

# What a template can call.
module Rendering
  # Something that a template asked for is not there. `kind` and `details` are those of `Failure` in engine.py.
  class Missing < StandardError
    attr_reader :kind, :details

    def initialize(kind, *details)
      super("Can't find #{kind} #{details.join(' ').strip}")
      @kind = kind
      @details = details
    end
  end

  # The value of `if_p` and `if_link`, to which the else forms are chained. `owner` is nil once a branch has run.
  class Branches
    def initialize(owner)
      @owner = owner
    end

    DONE = new(nil).freeze

    def else
      yield if @owner
    end

    def else_if_p(*names, &block)
      @owner ? @owner.if_p(*names, &block) : self
    end

    def else_if_link(name, &block)
      @owner ? @owner.if_link(name, &block) : self
    end
  end

  # `p` and `if_p` over `__properties`. Private names start with underscores, to be out of the way of a template's own.
  module PropertyHelpers
    def p(names, *default)
      candidates = Array(names)
      candidates.each do |name|
        value = __lookup(name)
        return value unless value.nil?
      end
      default.fetch(0) { raise Missing.new('property', @__link_name, *candidates) }
    end

    def if_p(*names)
      values = names.map { |name| __lookup(name) }
      return Branches.new(self) if values.include?(nil)

      yield(*values)
      Branches::DONE
    end

    private

    def __lookup(name)
      name.to_s.split('.').reduce(__properties) { |level, key| level[key] if level.is_a?(Hash) }
    end
  end

  class LinkInstance
    include PropertyHelpers

    attr_reader :name, :id, :index, :az, :address, :bootstrap, :properties
    alias __properties properties

    def initialize(link_name, data)
      @__link_name = link_name
      @name, @id, @index, @az, @address, @bootstrap, @properties =
        data.values_at('name', 'id', 'index', 'az', 'address', 'bootstrap', 'properties')
    end
  end

  class Link
    include PropertyHelpers

    HEALTH_FILTERS = { 'unhealthy' => 's1', 'healthy' => 's3', 'all' => 's4' }.freeze
    FIRST_CHECKS = { 'asynchronous' => 'y0', 'synchronous' => 'y1' }.freeze

    attr_reader :instances, :properties
    alias __properties properties

    def initialize(name, data)
      @__link_name = name
      @address, @properties, @dns = data.values_at('address', 'properties', 'dns')
      @instances = data['instances'].map { |instance| LinkInstance.new(name, instance) }
    end

    # The name for the instances that meet the criteria, formed as `group_name` in the planner's names.py does.
    def address(criteria = nil)
      raise Missing.new('address', @__link_name) unless @address
      return @address unless @dns && criteria

      suffix, network = @dns['query'].values_at('suffix', 'network')
      uuid = criteria[:uuid]
      return "#{uuid}.#{suffix}" if uuid && !network

      filters = Array(criteria[:azs]).compact.map { |az| "a#{__number('az', az)}" }
      filters << "m#{__number('instance', uuid)}" if uuid
      filters << "n#{network}" if network
      filters << HEALTH_FILTERS.fetch(criteria[:status], 's0') << FIRST_CHECKS.fetch(criteria[:initial_health_check], '')
      "q-#{filters.sort.join}.#{suffix}"
    end

    def freeze
      @instances.each(&:freeze).freeze
      super
    end

    private

    def __number(kind, name)
      @dns["#{kind}s"].fetch(name) { raise Missing.new(kind, @__link_name, name) }
    end
  end

  # The `self` of one template on one instance.
  class Context
    include PropertyHelpers

    def initialize(inputs, instance)
      @__inputs = inputs
      @__instance = instance
    end

    def name
      @__inputs.value('name')
    end

    def index
      @__instance['index']
    end

    def spec
      @__spec ||= @__inputs.spec(@__instance)
    end

    def properties
      @__inputs.properties
    end

    def raw_properties
      @__inputs.value('properties')
    end
    alias __properties raw_properties

    def link(name)
      @__inputs.link(name.to_s) or raise Missing.new('link', name)
    end

    def if_link(name)
      found = @__inputs.link(name.to_s)
      return Branches.new(self) unless found

      yield found
      Branches::DONE
    end
  end
end
