# frozen_string_literal: true

module Rendering
  # One ERB source, compiled once.
  class Template
    FILENAME = '(template)'
    LINE = /\A#{Regexp.escape(FILENAME)}:(\d+):\s*(.*)/.freeze
    # From Ruby 3.4 on, the first line says only that there are errors. Each is marked under its line of source.
    DETAIL = /^ +\| +\^~* (.+)/.freeze

    # Stands for every instance of a group, and ends the render of a template that looks at it.
    class AnyInstance < BasicObject
      def method_missing(*)
        ::Kernel.throw(:reads_instance)
      end
    end

    def initialize(source)
      @source = source
      # A template that rescues could swallow the FrozenError by which `render` learns that it changes its inputs.
      @needs_own_inputs = source.b.include?('rescue')
    end

    # Most templates only read, and share `frozen_inputs`. One that writes starts over, on copies from then on.
    def render(shared, frozen_inputs, instance)
      run(Context.new(@needs_own_inputs ? Inputs.new(shared) : frozen_inputs, instance))
    rescue FrozenError
      raise if @needs_own_inputs

      @needs_own_inputs = true
      retry
    end

    # The text that every instance gets, or nil if it may differ between them.
    def text_for_all(shared, frozen_inputs)
      catch(:reads_instance) { render(shared, frozen_inputs, AnyInstance.new) } if pure?
    rescue Exception # The render for an instance meets it again, and reports it.
      nil
    end

    # The kind, line and details of `Failure` in engine.py.
    def describe(error)
      return describe_syntax(error) unless @body_for

      line = Array(error.backtrace).grep(LINE) { Regexp.last_match(1).to_i }.first
      case error
      when Missing then [error.kind, line, error.details]
      when NameError then ['undefined', line, [error.name]]
      else ['raised', line, [error.class.name.to_s.sub(/\A#<.*>::/, ''), error.message]]
      end
    end

    private

    def run(context)
      @body_for ||= compile
      context.instance_exec(&@body_for.call(context)).to_s
    end

    # The body is written inside the context's singleton class. So the methods, classes and constants that it defines
    # are new for each render and vanish with it, without the source being parsed again.
    def compile
      wrapped = "class Rendering::Context; lambda { |context| class << context; proc { #{ruby}\n} end } end"
      TOPLEVEL_BINDING.eval(wrapped, FILENAME, 0) # ERB's first line is a comment that names the encoding.
    end

    def ruby
      @ruby ||= ERB.new(@source, trim_mode: '-').src.dup.force_encoding(Encoding::UTF_8)
    end

    def pure?
      require_relative 'purity'
      @pure = Purity.proven?(ruby) if @pure.nil?
      @pure
    end

    def describe_syntax(error)
      line, message = LINE.match(error.message.scrub)&.captures
      details = error.message.scrub.scan(DETAIL).flatten.uniq
      message = "syntax error, #{details.first(2).join('; ')}" if details.any?
      ['syntax', line&.to_i, [message || error.message]]
    end
  end
end
