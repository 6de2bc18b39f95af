# frozen_string_literal: true

module Rendering
  # An OpenStruct that is cheap to make: it defines a method only for a field that would otherwise be hidden by one.
  class Spec < OpenStruct
    TAKEN_NAMES = Set.new(instance_methods + private_instance_methods).freeze

    def initialize(fields = {})
      super()
      @table = fields
      fields.keys.each { |name| self[name] = fields.delete(name) if TAKEN_NAMES.include?(name) }
    end

    def respond_to_missing?(name, _include_private = false)
      @table.key?(name)
    end

    # Templates list an instance's networks with `spec.networks.methods(false)`.
    def methods(inherited = true)
      inherited ? super | @table.keys : @table.keys
    end
  end

  # The data of one request, in the forms that templates read. Each form is built on first use, and may be changed.
  class Inputs
    def initialize(shared)
      @shared = shared
      @values = {}
    end

    def value(key)
      @values[key] ||= copy(@shared[key])
    end

    def properties
      @properties ||= copy(@shared['properties'], OpenStruct)
    end

    def spec(instance)
      @shared_fields ||= fields(@shared, Spec)
      Spec.new(@shared_fields.merge(fields(instance, Spec)))
    end

    def link(name)
      data = value('links')&.[](name)
      Link.new(name, data) if data && data['instances']
    end

    private

    # Mappings become instances of `struct`, if one is given.
    def copy(data, struct = nil)
      case data
      when Hash then finish(struct ? struct.new(fields(data, struct)) : data.transform_values { |item| copy(item) })
      when Array then finish(data.map { |item| copy(item, struct) })
      when String then finish(data.dup)
      else data
      end
    end

    def fields(mapping, struct)
      mapping.transform_keys { |key| key.to_s.to_sym }.transform_values! { |item| copy(item, struct) }
    end

    def finish(object)
      object
    end
  end

  # Inputs that cannot be changed, so that all instances of a request share one set.
  class FrozenInputs < Inputs
    def link(name)
      (@links ||= {})[name] ||= super.freeze
    end

    private

    def finish(object)
      object.freeze
    end
  end
end
